"""Keeps text as text in CSV files that spreadsheet programs open."""

import re

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Quotation marks prevent neither formulas nor conversions to numbers, dates and truth values.
_CONVERTED_TEXT = re.compile(
    rf"""
    [\t\r\n'].* | \s*[=+\-@\uff1d\uff0b\uff0d\uff20\#].*
    | \s*[$€£(]*[.,]?\d[\d\s.,:/-]*(?:e[+-]?\d+|t[\d:.]+z?|[ap]m?)?[%)€\s]*
    | \s*(?:\d+[\s./-]*{_MONTH}[\d\s.,/-]*|{_MONTH}[\s./-]*\d[\d\s.,/-]*)
    | \s*(?:true|false)\s*
    """,
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)


def protect_text[Value](value: Value) -> Value | str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate or convert.

    Text that starts with an apostrophe gets a second one, so that removing one is always right.

    >>> [protect_text(value) for value in ("=1+1", "1E02", "01", "SEPT2", "B03", "01.tif", -1.5)]
    ["'=1+1", "'1E02", "'01", "'SEPT2", 'B03', '01.tif', -1.5]
    """
    is_converted = isinstance(value, str) and _CONVERTED_TEXT.fullmatch(value)
    return f"'{value}" if is_converted else value
