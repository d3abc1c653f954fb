"""The process that the ImageJ macro starts: `python -m w2s.cli.fiji_bridge ACTION ARGUMENT...`.

A macro's `exec` takes a fixed number of arguments, and returns neither the exit status nor standard
error. This module splits the options, and returns all messages on standard output. Text is
percent-encoded both ways, which avoids Windows' quoting rules and Java's default character set.
"""

import shlex
import sys
import tempfile
import traceback
from contextlib import redirect_stderr, redirect_stdout, suppress
from io import StringIO
from urllib.parse import quote_plus, unquote_plus

from w2s.cli import main


def split_options(text: str) -> list[str]:
    r"""Split `text` at spaces outside double quotes. Backslashes and apostrophes are literal.

    >>> print(*split_options('''--psf "C:\\Bob's data\\#1.tif" --na 1.4'''), sep=" | ")
    --psf | C:\Bob's data\#1.tif | --na | 1.4
    """
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.quotes, lexer.escape, lexer.commenters = True, '"', "", ""
    return list(lexer)


def run_command(
    command: str, input_path: str, result_path: str, title: str, result_title: str, options: str
) -> str:
    """Run `command`, and return its messages with the window titles for the temporary paths."""
    if options.count('"') % 2:
        return f"The options have an unclosed double quote: {options}"
    with redirect_stderr(StringIO()) as messages, redirect_stdout(messages), suppress(SystemExit):
        try:
            # The last `-o` applies, so the options cannot redirect the result.
            main([command, input_path, *split_options(options), "-o", result_path])
        except Exception:  # the macro would otherwise show no cause
            traceback.print_exc()
    return messages.getvalue().replace(input_path, title).replace(result_path, result_title).strip()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["create-directory"]:
            print(quote_plus(tempfile.mkdtemp(prefix="w2s-fiji-")))
        case ["run", *arguments]:
            texts = (unquote_plus(argument).removeprefix(" ") for argument in arguments)
            print(quote_plus(run_command(*texts)))
