"""The default portfolio, and the specs that `ens init` writes for it."""

import pytest
import yaml
from speedups import limit_portfolio_rounds
from support import TASKS, make_table

import ensemblecli
from ensemblecli.planning.experiment import open_experiment
from ensemblecli.spec.load import load_request


@pytest.mark.parametrize("task", TASKS)
def test_init_writes_the_portfolio_that_run_uses_for_a_table(ens, task, monkeypatch):
    limit_portfolio_rounds(5, monkeypatch.setattr)
    make_table(task, 120, mixed=True).to_csv("t.csv", index=False)
    init_command = ["init", "t.csv", "--target", "y", "-o", "specs/t.yaml"]

    table_result = ens("run", "t.csv", "--target", "y", "--format", "json").json
    ens(*init_command)
    spec_result = ens("run", "specs/t.yaml", "--format", "json").json

    assert table_result["pick"] == "ensemble"
    assert spec_result["entries"] == table_result["entries"]
    assert spec_result["fits"]["trained"] == 0
    ens(*init_command, status=2)  # It does not overwrite the spec.

    best_experiment = open_experiment(load_request("t.csv", target="y", preset="best"))
    assert len(best_experiment.spec.models) > len(table_result["entries"])


def test_init_sets_the_id_column_and_the_spec_is_named_after_its_file(ens):
    make_table().assign(key=[f"k{row}" for row in range(150)]).to_csv("t.csv", index=False)

    ens("init", "t.csv", "--target", "y", "-o", "churn.yaml")

    spec = load_request("churn.yaml").spec
    assert spec.data.id == "key"
    assert spec.name == "churn"


def test_portfolio_can_exclude_members_that_store_training_rows():
    make_table().to_csv("t.csv", index=False)

    def collect_model_types(preset, *settings):
        spec_text = ensemblecli.init("t.csv", target="y", preset=preset, settings=settings)
        models = yaml.safe_load(spec_text)["models"].values()
        return {model if isinstance(model, str) else model["type"] for model in models}

    instance_based_types = {"svm", "kernel_ridge", "knn"}
    assert {"svm", "kernel_ridge"} <= collect_model_types("best")
    assert not instance_based_types & collect_model_types("fast")
    assert not instance_based_types & collect_model_types("best", "keep_rows=false")
