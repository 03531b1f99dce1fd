"""Rules for the source tree and the test suite that no linter enforces."""

import ast
import re

from support import ROOT, make_table, run_spec

PACKAGE_DIRECTORY = ROOT / "ensemblecli"
FLAG_PATTERN = r"(?<![\w-])--[a-z][\w-]*"
COMMAND_LINE_PATTERN = r"(?:^|[`$#:]) *ens [a-z]+ [^`\n]*"
"""An `ens` command line, from the start of a line or from a delimiter to its closing backtick."""


def parse_module(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def iter_string_literals(node):
    """Yield the line number and text of each string literal. An f-string is one literal."""
    if isinstance(node, ast.JoinedStr):
        yield node.lineno, ast.unparse(node).removeprefix("f").strip("'\"").replace(r"\n", "\n")
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.lineno, node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from iter_string_literals(child)


def iter_imported_modules(module):
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_only_the_cli_package_names_flags():
    """Elsewhere a message names the Python parameter, which cli/flags.py translates."""
    violations = []
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
        if path.is_relative_to(PACKAGE_DIRECTORY / "cli"):
            continue
        for line_number, text in iter_string_literals(parse_module(path)):
            other_text = re.sub(COMMAND_LINE_PATTERN, "", text, flags=re.MULTILINE)
            for flag in re.findall(FLAG_PATTERN, other_text):
                violations.append(f"{path.relative_to(ROOT)}:{line_number}: {flag}")

    assert violations == []


def test_no_test_module_imports_another():
    paths = sorted((ROOT / "tests").rglob("*.py"))
    test_module_names = {path.stem for path in paths if path.stem.startswith("test_")}

    violations = [
        f"{path.relative_to(ROOT)}: {imported_name}"
        for path in paths
        for imported_name in iter_imported_modules(parse_module(path))
        if test_module_names.intersection(imported_name.split("."))
    ]

    assert violations == [], "Move shared code into a helper module, such as tests/support.py."


def test_deprecation_warning_in_a_fit_reaches_the_deprecation_log(deprecation_log):
    run_spec(make_table(), models={"m": "faulty_estimators.DeprecatedEstimator"}, cv={"folds": 2})

    assert "fit is deprecated" in deprecation_log.read_text()
    deprecation_log.write_text("")  # Otherwise the fixture would fail this test.
