"""User-facing exceptions with their exit statuses, and helpers that format their messages."""

from collections.abc import Iterable
from typing import Any

lazy from ensemblecli.spelling import find_intended_name

MAX_VALUE_LENGTH = 100
MAX_LINE_LENGTH = 4000
_MAX_TRUNCATED_END_LENGTH = 200
_MAX_LIBRARY_MESSAGE_LENGTH = 300
_MAX_LISTED_CHOICES = 25


class EnsError(Exception):
    """Invalid usage, spec or data. The message gives the location, value, rule and fix."""

    status = 2
    """The exit status of the command line."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Skip `__init__`, whose signature differs between subclasses."""
        return type(self).__new__, (type(self), *self.args), vars(self)

    def __str__(self) -> str:
        """Return the message, with lines that quote a huge value shortened."""
        lines = super().__str__().split("\n")
        return "\n".join(truncate_text(line, MAX_LINE_LENGTH) for line in lines)


class FitError(EnsError):
    """A failure during training."""

    status = 3


def truncate_text(text: str, max_length: int = MAX_VALUE_LENGTH) -> str:
    """Replace the middle of `text` with an ellipsis if it is longer than `max_length`."""
    if len(text) <= max_length:
        return text
    end_length = min(max_length // 2, _MAX_TRUNCATED_END_LENGTH)
    return f"{text[:end_length]}…{text[1 - end_length :]}"


def suggest_closest(name: str, choices: Iterable[str], *, has_acronyms: bool = False) -> str | None:
    """Return "Did you mean ...?" with the choice that `name` stands for, or None if unclear."""
    choices_by_lowercase = {choice.lower(): choice for choice in choices}
    query = name[:MAX_VALUE_LENGTH]
    match = find_intended_name(query, choices_by_lowercase, has_acronyms=has_acronyms)
    if match is None:
        return None
    return f"Did you mean {truncate_text(choices_by_lowercase[match])!r}?"


def suggest_name(name: str, choices: Iterable[str], *, has_acronyms: bool = False) -> str:
    """Return a sentence that suggests the choice closest to `name`, or else lists the choices."""
    unique_choices = list({choice.lower(): choice for choice in choices}.values())
    if not unique_choices:
        return "There are none."
    suggestion = suggest_closest(name, unique_choices, has_acronyms=has_acronyms)
    if suggestion:
        return suggestion
    return f"Choose from: {format_list(unique_choices, max_items=_MAX_LISTED_CHOICES)}."


def format_list(items: Iterable[object], max_items: int = 8) -> str:
    """Join the first `max_items` items with commas, followed by the count of the rest."""
    texts = [str(item) for item in items]
    joined_text = ", ".join(map(truncate_text, texts[:max_items]))
    omitted_count = len(texts) - max_items
    return f"{joined_text} and {omitted_count:,} more" if omitted_count > 0 else joined_text


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular or plural of `noun`, such as "1 row" or "1,200 rows"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def get_first_line(message: object) -> str:
    """Return the first line of a library's error or warning, truncated to a readable length."""
    first_line = str(message).strip().partition("\n")[0]
    return first_line.rstrip(":")[:_MAX_LIBRARY_MESSAGE_LENGTH]
