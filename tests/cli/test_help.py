"""Snapshots of the help pages, so that a change in their wording is reviewed."""

import re

import pytest

from ensemblecli.cli.app import app

COMMAND_NAMES = [command.name for command in app.registered_commands]


def strip_styling(help_text):
    """Remove trailing spaces, and the colors that Typer forces on in GitHub Actions."""
    plain_text = re.sub(r"\x1b\[[\d;]*m", "", help_text)
    return "\n".join(line.rstrip() for line in plain_text.splitlines())


def test_main_help(ens, snapshot):
    assert strip_styling(ens("--help").stdout) == snapshot


@pytest.mark.parametrize("command_name", COMMAND_NAMES)
def test_command_help(ens, command_name, snapshot):
    assert strip_styling(ens(command_name, "--help").stdout) == snapshot
