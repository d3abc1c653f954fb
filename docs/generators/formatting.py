"""Markdown tables, and descriptions from NumPy-style docstrings."""

import inspect

import docstring_parser


def format_table(header, rows):
    def format_row(cells):
        return "| " + " | ".join(" ".join(c.split()).replace("|", r"\|") for c in cells) + " |"

    return "\n".join(map(format_row, [header, ["---"] * len(header), *rows]))


def parse_docstring(documented):
    return docstring_parser.parse(inspect.getdoc(documented), docstring_parser.Style.NUMPYDOC)


def collect_descriptions(documented):
    """Map each parameter or attribute name to its description, which a group of names may share."""
    return {
        name.strip(): parameter.description or ""
        for parameter in parse_docstring(documented).params
        for name in parameter.arg_name.split(",")
    }
