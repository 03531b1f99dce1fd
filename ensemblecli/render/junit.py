"""Rendering of gate results as a JUnit XML report."""

from collections.abc import Sequence
from xml.etree import ElementTree

from ensemblecli.render.view import escape_control_characters
from ensemblecli.results.gates import GateResult


def format_junit_report(
    command: str, names: Sequence[str], gates: Sequence[GateResult], notices: Sequence[str]
) -> bytes:
    """Return the UTF-8 report of `ens <command>`, with one test case per gate.

    If there are no gates, each run or model in `names` gets a passing test case instead.
    """
    if not gates:
        gates = [
            GateResult(run=name, gate="fits", passed=True, message="completed with no gates set")
            for name in names
        ]

    failure_count = sum(not gate.passed for gate in gates)
    counts = {"tests": str(len(gates)), "failures": str(failure_count)}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=f"ens {command}", errors="0")
    for gate in gates:
        suite.append(_build_test_case(gate))
    if notices:
        stderr = ElementTree.SubElement(suite, "system-err")
        stderr.text = "\n".join(map(escape_control_characters, notices))

    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _build_test_case(gate: GateResult) -> ElementTree.Element:
    run_name = escape_control_characters(gate.run)
    message = escape_control_characters(gate.message)
    test_case = ElementTree.Element("testcase", classname=run_name, name=gate.gate)
    if gate.passed:
        detail = ElementTree.SubElement(test_case, "system-out")
    else:
        detail = ElementTree.SubElement(test_case, "failure", message=message)
    detail.text = message
    return test_case
