"""The commands and code in the manual, the configs and the examples run as documented."""

import doctest
import inspect
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from fork_server import MAX_ROUNDS_VARIABLE, SINGLE_PROCESS_VARIABLE, start_fork_server
from generate import render_generated_files
from support import ROOT, list_notices, make_table

import ensemblecli
from ensemblecli.cli.app import app
from ensemblecli.metrics import METRICS
from ensemblecli.serving.model import Model

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
GATES_PASSED_MESSAGE = "Every gate passed"


def read_repository_file(path):
    return (ROOT / path).read_text(encoding="utf-8")


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read_repository_file(page), re.DOTALL)


def list_heading_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_repository_file(page), re.MULTILINE)
    return [heading.lower().replace(" ", "-") for heading in headings]


def list_public_objects():
    """Return the functions and classes that the package exports, other than exceptions."""
    members = [getattr(ensemblecli, name) for name in ensemblecli.__all__]
    return [
        member
        for member in members
        if not (inspect.isclass(member) and issubclass(member, Exception))
    ]


def run_bash(script, status=0, *, preloaded=True):
    """Run `script`, assert its exit status and that nothing warns, and return its output.

    With `preloaded`, its `ens` and `python` are those of the fork server.
    """
    bin_directory = start_fork_server() if preloaded else Path(sys.executable).parent
    environment = os.environ | {"PATH": f"{bin_directory}{os.pathsep}{os.environ['PATH']}"}
    environment[SINGLE_PROCESS_VARIABLE] = "1"
    command = ["bash", "-euc", script]
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert process.returncode == status, process.stderr
    assert "Warning" not in process.stderr
    return process.stdout


@pytest.fixture
def example_files():
    """Copy the repository's configs and examples into the working directory."""
    for directory in ("configs", "examples"):
        shutil.copytree(ROOT / directory, directory)


# The manual


def test_generated_files_are_current():
    stale_files = [
        path.name
        for path, expected_text in render_generated_files().items()
        if path.read_text(encoding="utf-8") != expected_text
    ]

    assert stale_files == [], "Run python tests/generate.py"


def test_every_command_is_documented():
    page_text = read_repository_file("docs/commands.md")

    for command in app.registered_commands:
        assert f"| `ens {command.name}" in page_text


def test_every_metric_is_documented():
    page_text = read_repository_file("docs/methods.md")

    for metric_name in METRICS:
        assert f"`{metric_name}`" in page_text


def test_every_link_resolves():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", read_repository_file(page)):
            target_path = (ROOT / page).parent / target
            assert target_path.is_file(), (page, target)
            if anchor:
                assert anchor in list_heading_anchors(target_path), (page, target)


def test_gate_workflow_uses_the_documented_install_command():
    install_command = extract_code_blocks("docs/ci.md", "sh")[-1]

    assert f"run: {install_command}" in read_repository_file(".github/workflows/gate.yml")


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/ci.md"])
def test_documented_commands_run(example_files, page, monkeypatch):
    monkeypatch.setenv(MAX_ROUNDS_VARIABLE, "5")
    scripts = [block for block in extract_code_blocks(page, "sh") if "pip install" not in block]
    Path("doc.py").write_text("\n".join(extract_code_blocks(page, "python")))
    preloaded = page != "docs/ci.md"  # The shortest page covers the installed `ens` script.

    stdout = run_bash("\n".join([*scripts, "python doc.py"]), preloaded=preloaded)

    assert GATES_PASSED_MESSAGE in stdout


def test_documented_serving_code_runs(example_files):
    Path("doc.py").write_text("\n".join(extract_code_blocks("docs/serving.md", "python")))

    assert run_bash("python doc.py && ls").count("penguins.ens") == 1


def test_documented_specs_run(example_files):
    spec_texts = [block for page in PAGES for block in extract_code_blocks(page, "yaml")]
    assert spec_texts

    for spec_text in spec_texts:
        Path("doc.yaml").write_text(spec_text, encoding="utf-8")
        assert not ensemblecli.run("doc.yaml").result.failures


# Docstrings


def test_public_functions_document_every_parameter():
    for function in filter(inspect.isfunction, list_public_objects()):
        for name in inspect.signature(function).parameters:
            assert re.search(rf"^ +\**{name}: ", function.__doc__, re.MULTILINE), (function, name)


def test_public_objects_have_examples_that_run(example_files):
    for member in [*list_public_objects(), Model]:
        example = doctest.DocTestParser().get_doctest(
            member.__doc__,
            globs={"ensemblecli": ensemblecli},
            name=member.__name__,
            filename=None,
            lineno=0,
        )

        results = doctest.DocTestRunner().run(example)

        assert results.attempted, member
        assert not results.failed, member


# Configs and examples


def extract_ranking_words(output):
    """Return the words in the headline and the score table that begin a run's output."""
    headline, score_table, *_ = output.split("\n\n")
    return set(re.findall(r"[a-z_]{2,}", f"{headline}\n{score_table}"))


def test_configs_pass_their_gate_and_the_readme_shows_their_output(ens, example_files, snapshot):
    # Wider than the workflow's margin, since the baselines are from one set of library versions.
    output = ens("compare", "--baseline", "examples/baselines", "--max-drop", "3%", "--format=json")

    assert len(output.json["results"]) == len(list(Path("configs").glob("*.yaml")))
    notices = [notice for notice in list_notices(output.stderr) if "cv.time: date" not in notice]
    assert len(notices) == 1
    assert notices == snapshot

    readme_output = extract_code_blocks("README.md", "text")[0]
    actual_output = ens("compare", "runs/stack").stdout
    assert extract_ranking_words(actual_output) == extract_ranking_words(readme_output)


@pytest.fixture
def example_tables():
    """Write two tables with an id column, as tables/t0.csv and tables/t1.csv."""
    Path("tables").mkdir()
    for seed in (0, 1):
        make_table(seed=seed).assign(key=range(150)).to_csv(f"tables/t{seed}.csv", index=False)


def test_many_files_example_ranks_the_models(example_files, example_tables):
    Path("any.yaml").write_text("models: {lr: linear, dummy: dummy}")

    stdout = run_bash("examples/many_files.sh any.yaml tables y")

    assert re.search(r"mean rank\s+lr\s+1.00", stdout)


def test_submit_example_writes_a_submission(example_files, example_tables):
    run_bash("examples/submit.sh tables/t0.csv tables/t1.csv y key > submission.csv")

    submission = pd.read_csv("submission.csv")
    assert list(submission.columns) == ["key", "y"]
    assert (submission.y == make_table(seed=1).y).mean() > 0.65


def test_gate_example_passes_against_its_accepted_baseline(example_files):
    run_bash("examples/gate.sh configs/bagging.yaml base.json --accept")

    assert GATES_PASSED_MESSAGE in run_bash("examples/gate.sh configs/bagging.yaml base.json")


def test_dataframe_example_prints_predictions(example_files):
    # A real interpreter, so that one script starts a command server as it does for users.
    stdout = run_bash("COLUMNS=200 python examples/dataframe.py", preloaded=False)

    assert "Chinstrap" in stdout


def test_forecast_example_writes_intervals(example_files):
    run_bash("examples/forecast.sh")

    forecast = pd.read_csv("forecast.csv")
    assert len(forecast) == 14
    assert forecast.loaves.between(forecast["loaves:low"], forecast["loaves:high"]).all()


def test_churn_examples_select_profitable_calls_and_keep_the_better_model(example_files):
    def run_monthly_check(spec_path, status=0):
        arguments = f"{spec_path} examples/data/customers_march.csv churn.ens"
        run_bash(f"examples/monthly_check.sh {arguments}", status)

    run_bash("examples/call_list.sh")
    calls = pd.read_csv("call_list.csv")
    customers = pd.read_csv("examples/data/customers_march.csv")
    profit_if_called = customers.left.map({"yes": 75, "no": -5})
    is_called = customers.customer.isin(calls.customer)
    assert profit_if_called[is_called].sum() > profit_if_called.sum()
    assert set(calls.reason3) <= set(customers.columns)

    run_monthly_check("examples/call_list.yaml")
    assert GATES_PASSED_MESSAGE in Path("check.md").read_text(encoding="utf-8")

    deployed_model_bytes = Path("churn.ens").read_bytes()
    spec_text = Path("examples/call_list.yaml").read_text()
    Path("examples/high_threshold.yaml").write_text(spec_text.replace("{tune: profit}", "0.9"))
    run_monthly_check("examples/high_threshold.yaml", status=1)
    assert Path("churn.ens").read_bytes() == deployed_model_bytes
