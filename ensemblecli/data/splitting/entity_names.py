"""The prior that a column's name gives for whether it identifies entities.

It only decides what the values cannot: a patient and a store with many rows each look the same.
"""

import re
from enum import Enum, auto

_PERSON_WORDS = """
    patient subject subj participant person individual respondent customer cust client user member
    account student pupil employee speaker author household donor borrower applicant visitor player
    mrn pid uid
""".split()
_OBJECT_WORDS = """
    family animal device machine engine unit vehicle driver session case record sample
""".split()
"""Words that name an id only with `_ID_SUFFIX`. Alone, they are as likely to name a category."""
_ID_SUFFIX = " ?(id|no|nr|nbr|num|number|key)"
_ENTITY_NAME_PATTERN = re.compile(
    rf"({'|'.join(_PERSON_WORDS)})({_ID_SUFFIX}| ?code| ?name)?"
    rf"|({'|'.join(_OBJECT_WORDS)}){_ID_SUFFIX}"
)
_ID_NAME_PATTERN = re.compile(r"(.* )?(id|uuid|guid)|id .*")
_CATEGORY_NAME_PATTERN = re.compile(
    r"\b(city|town|country|state|region|county|province|district|zip|zipcode|postcode|type|kind"
    r"|category|class|genre|brand|make|model|species|department|status|year|month|day|date"
    r"|store|shop|branch|product|item|sku|location|zone|station|site|warehouse)\b"
)


class NameKind(Enum):
    """What a column's name suggests."""

    ENTITY = auto()
    """A person, or another unit of which a model will meet new ones, such as `patient_id`."""
    CATEGORY = auto()
    """A place or a product, of which a model will meet the same ones, such as `store_id`."""
    ID = auto()
    """Any other id, such as `order_id`."""
    OTHER = auto()


def classify_name(name: str) -> NameKind:
    """Return the kind of the column name `name`, regardless of its letter case and separators."""
    spaced_name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    words = " ".join(re.findall(r"[^\W_]+", spaced_name)).lower()
    if _CATEGORY_NAME_PATTERN.search(words):
        return NameKind.CATEGORY
    if _ENTITY_NAME_PATTERN.fullmatch(words):
        return NameKind.ENTITY
    return NameKind.ID if _ID_NAME_PATTERN.fullmatch(words) else NameKind.OTHER
