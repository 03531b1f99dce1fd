"""The arguments and options that several commands share, as annotated types for typer."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from ensemblecli.render.formats import FORMAT_WRITERS

FormatName = StrEnum("FormatName", list(FORMAT_WRITERS))  # type: ignore[misc]
DEFAULT_FORMAT = FormatName("table")

# The titles of the help's sections.
_SPEC_PANEL = "Spec"
_EXECUTION_PANEL = "Execution"
_GATE_PANEL = "Gates"


def make_gate_option(*flags: str, help: str, metavar: str | None = None) -> Any:
    """Make an option that is listed in the help's section on gates."""
    return Option(*flags, metavar=metavar, help=help, rich_help_panel=_GATE_PANEL)


def format_examples(*command_lines: str) -> str:
    """Format a help epilog. It is Markdown, so each example needs a paragraph of its own."""
    return "\n\n".join(["Examples:", *command_lines])


# Positional arguments

Source = Annotated[
    str,
    Argument(
        metavar="SPEC", help="A .yaml spec, a saved run, or a table for the default portfolio."
    ),
]
SavedRun = Annotated[
    Path, Argument(metavar="RUN", help="A run directory, or runs/NAME for the latest run of NAME.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file written by `ens fit`.")]

# General options

Format = Annotated[FormatName, Option("--format", help="The output format.")]
Trust = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Allow a saved model or run to import and run this custom class or function.",
    ),
]
ReadSettings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Set an option for reading the table, such as data.sheet=2024.",
    ),
]
By = Annotated[
    list[str] | None,
    Option(
        metavar="COL", help="Add the scores for each level or range of this column. Repeatable."
    ),
]
Worst = Annotated[
    int,
    Option(min=0, metavar="N", show_default=False, help="Add the N rows with the largest errors."),
]

# Options that override the spec

Data = Annotated[
    list[str] | None,
    Option(
        metavar="FILE",
        help="The table, or - for standard input. Repeat the option to concatenate files.",
        rich_help_panel=_SPEC_PANEL,
    ),
]
Target = Annotated[
    str | None, Option(metavar="COL", help="The column to predict.", rich_help_panel=_SPEC_PANEL)
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Override a key of the spec, such as cv.folds=3. The value is YAML.",
        rich_help_panel=_SPEC_PANEL,
    ),
]
Preset = Annotated[
    Literal["fast", "best"] | None,
    Option(help="The size of the default portfolio. Default: fast.", rich_help_panel=_SPEC_PANEL),
]

# Execution options

Jobs = Annotated[
    int | None,
    Option(
        min=1,
        max=1024,
        metavar="N",
        help="The number of cores to use. Default: all.",
        rich_help_panel=_EXECUTION_PANEL,
    ),
]
NoCache = Annotated[
    bool,
    Option(
        "--no-cache", help="Neither read nor write the cache.", rich_help_panel=_EXECUTION_PANEL
    ),
]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Fit on this Dask scheduler.", rich_help_panel=_EXECUTION_PANEL),
]
TimeLimit = Annotated[
    float | None,
    Option(
        min=0,
        metavar="SECONDS",
        help="Continue without the models that have not finished in this time.",
        rich_help_panel=_EXECUTION_PANEL,
    ),
]
Quiet = Annotated[
    bool,
    Option("--quiet", "-q", help="Hide progress and notices.", rich_help_panel=_EXECUTION_PANEL),
]

# Gate options

Significant = Annotated[
    bool, make_gate_option("--significant", help="Fail unless the gain's 95% interval is above 0.")
]
MaxDrop = Annotated[
    str | None,
    make_gate_option(
        metavar="X", help="How much worse than the baseline the score may be. Default: 0.5%."
    ),
]
Junit = Annotated[Path | None, make_gate_option(metavar="FILE", help="Write a JUnit XML report.")]
