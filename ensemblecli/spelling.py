"""Identification of the name that the user meant by an unknown one.

Similar letters alone are not enough: `catboost` is no misspelling of `adaboost`, and a wrong
suggestion is worse than none.
"""

import difflib
import re
from collections.abc import Collection

_MAX_CANDIDATES = 10
_MIN_SIMILARITY = 0.4
_MIN_ABBREVIATION_LENGTH = 3
_MAX_SHORT_NAME_LENGTH = 5
_MAX_EDITS_BY_LENGTH = ((4, 1), (11, 2))
"""Pairs of a name length and the edit distance that a name up to that length may have."""
_MAX_EDITS = 3
_GENERIC_WORDS = frozenset({
    "classifier", "col", "column", "columns", "count", "file", "learner", "list", "model", "n",
    "name", "names", "num", "regressor", "score", "type",
})  # fmt: skip
"""Words that do not change what a name refers to, as in `n_folds` or `meta_model`."""


def find_intended_name(
    name: str, choices: Collection[str], *, has_acronyms: bool = False
) -> str | None:
    """Return the only choice that `name` respells, misspells or abbreviates, or else None.

    Letter case is ignored, and `choices` are in lowercase. With `has_acronyms`, a short name that
    differs in a letter is another term, as `wape` is to `mape`.
    """
    words = _select_specific_words(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    name = name.lower()
    candidates = difflib.get_close_matches(name, choices, _MAX_CANDIDATES, _MIN_SIMILARITY)
    matches = (
        [choice for choice in candidates if _join_words(choice) == _join_words(name)]
        or _select_misspelled(name, candidates, has_acronyms)
        or [choice for choice in choices if words and _select_specific_words(choice) == words]
        or [choice for choice in choices if _is_abbreviation(name, choice, has_acronyms)]
    )
    return matches[0] if len(matches) == 1 else None


def _split_words(name: str) -> list[str]:
    return re.findall(r"[^\s_.-]+", name)


def _join_words(name: str) -> str:
    return "".join(_split_words(name))


def _select_specific_words(name: str) -> set[str]:
    return set(_split_words(name)) - _GENERIC_WORDS


def _select_misspelled(name: str, candidates: list[str], has_acronyms: bool) -> list[str]:
    """Return the candidates that are the fewest edits from `name`, if a typo explains those."""
    distances = {}
    for candidate in candidates:
        length = max(len(name), len(candidate))
        distance = _compute_edit_distance(name, candidate)
        limits = (limit for max_length, limit in _MAX_EDITS_BY_LENGTH if length <= max_length)
        has_same_initial = name[:1] == candidate[:1]
        if length <= _MAX_SHORT_NAME_LENGTH:
            has_same_letters = set(name) == set(candidate)
            if not has_same_letters and (has_acronyms or not has_same_initial):
                continue
        # A typo may drop, add or swap the first letter, but another first letter is another word.
        if not has_same_initial and (distance > 1 or name[1:] == candidate[1:]):
            continue
        if distance <= next(limits, _MAX_EDITS):
            distances[candidate] = distance
    min_distance = min(distances.values(), default=0)
    return [candidate for candidate, distance in distances.items() if distance == min_distance]


def _compute_edit_distance(first: str, second: str) -> int:
    """Count the insertions, deletions, substitutions and adjacent swaps between two names."""
    table = [list(range(len(second) + 1))]
    for i, first_letter in enumerate(first, 1):
        row = [i]
        for j, second_letter in enumerate(second, 1):
            substitution_cost = table[-1][j - 1] + (first_letter != second_letter)
            cost = min(table[-1][j] + 1, row[-1] + 1, substitution_cost)
            if i > 1 and j > 1 and first[i - 2 : i] == second_letter + second[j - 2]:
                cost = min(cost, table[-2][j - 2] + 1)
            row.append(cost)
        table.append(row)
    return table[-1][-1]


def _is_abbreviation(name: str, choice: str, has_acronyms: bool) -> bool:
    """Return whether `name` is some words of `choice`, its start, or half of its letters."""
    words = set(_split_words(name))
    if words and words <= set(_split_words(choice)):
        return True
    if len(name) < _MIN_ABBREVIATION_LENGTH:
        return False
    if choice.startswith(name):
        return True
    if has_acronyms or name[0] != choice[:1] or 2 * len(name) < len(choice):
        return False
    remaining_letters = iter(choice)
    return all(letter in remaining_letters for letter in name)
