"""Detection of formulas without a cached value in an XLSX worksheet.

Libraries such as openpyxl write formulas without evaluating them, which calamine reads as blank.
"""

import io
import re
import zipfile
from xml.etree import ElementTree

_UNEVALUATED_FORMULA = re.compile(
    rb'<c r="([A-Z]{1,3})([0-9]+)"(?![^>]*t="str")[^>]*>\s*<f\b[^<]*(?:</f>)?\s*'
    rb"(?:<v\s*/>|<v></v>)?\s*</c>"
)
"""A cell of type `str` is exempt, since its cached value may be the empty string."""
_RELATIONSHIP_ID = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"


def find_unevaluated_cells(content: io.BytesIO, sheet_name: str) -> list[tuple[int, int]]:
    """Return the line and the column index of each formula that has no cached value."""
    if not zipfile.is_zipfile(content):
        return []
    archive = zipfile.ZipFile(content)
    path = _find_sheet_path(archive, sheet_name)
    sheet_xml = archive.read(path) if path in archive.namelist() else b""
    if b"<f" not in sheet_xml:
        return []
    references = _UNEVALUATED_FORMULA.findall(sheet_xml)
    return [(int(line), _parse_column_letters(letters)) for letters, line in references]


def _find_sheet_path(archive: zipfile.ZipFile, sheet_name: str) -> str | None:
    try:
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        relationships = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    except KeyError, ElementTree.ParseError:  # It is another format, such as ODS.
        return None

    targets = {item.get("Id"): item.get("Target", "") for item in relationships}
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        if sheet.get("name") == sheet_name:
            target = targets.get(sheet.get(_RELATIONSHIP_ID), "")
            return target.removeprefix("/") if target.startswith("/") else f"xl/{target}"
    return None


def _parse_column_letters(letters: bytes) -> int:
    """Return the index of a column such as `AB`."""
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number - 1
