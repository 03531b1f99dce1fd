"""Helpers that make messages and terminal output deterministic enough for a snapshot."""

import re

RUN_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d{6}(?:-\d+)?")
DECIMAL_NUMBER = re.compile(r"[-+]?\d[\d,]*\.\d+(?:e[-+]?\d+)?")


def mask_volatile_text(text):
    """Replace the timestamps of run directories, and decimal numbers such as scores."""
    text = RUN_TIMESTAMP.sub("<timestamp>", text)
    return DECIMAL_NUMBER.sub("<number>", text)


def mask_patterns(text, *patterns):
    """Replace each match of `patterns` with `<masked>`, so that a snapshot holds on any machine."""
    for pattern in patterns:
        text = re.sub(pattern, "<masked>", text)
    return text


def mask_library_error(error):
    """Return the message of `error`, with a placeholder for the text of its `__cause__`."""
    return str(error).replace(str(error.__cause__), "<library error>")


def collapse_whitespace(text):
    """Undo the line wrapping and column padding of terminal output."""
    return " ".join(text.split())


def get_last_paragraph(output):
    """Return the notes below the last table of terminal output, on one line."""
    return collapse_whitespace(output.strip().rpartition("\n\n")[2])
