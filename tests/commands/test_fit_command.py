"""`ens fit`: which fits it needs, which sources it takes and what it reports."""

import numpy as np
import pytest
from support import FILE_SIZE_PATTERN, FOREST, LGBM, STACK, VOTE, make_table, run_spec, write_spec
from text_masks import mask_patterns

import ensemblecli


def make_linear_table():
    frame = make_table("regression")
    return frame.assign(y=3 * frame.a - frame.b)


def test_fit_trains_only_members_with_nonzero_weight():
    frame = make_linear_table()
    models = {"exact": {"type": "linear_regression", "features": ["a", "b"]}, "rf": FOREST}
    ensembles = {"greedy": VOTE | {"weights": "greedy"}, "fixed": VOTE | {"weights": [1, 0]}}
    spec_path = write_spec(frame, models=models, ensembles=ensembles)

    assert ensemblecli.fit(spec_path, "m.ens", entry="fixed").fits == {"trained": 1, "cached": 0}
    # The weight search needs the 5 fold fits of both members, and gives `rf` no weight.
    assert ensemblecli.fit(spec_path, "m.ens", entry="greedy").fits == {"trained": 11, "cached": 0}
    assert ensemblecli.fit(spec_path, "m.ens", entry="greedy").fits == {"trained": 1, "cached": 10}
    assert len(ensemblecli.predict("m.ens", frame[["b", "a"]])) == 150
    assert ensemblecli.fit(spec_path, "m.ens").entry == "exact"


def test_fit_without_refit_trains_only_the_fold_models():
    models = {"m": LGBM | {"refit": False}}
    spec_path = write_spec(make_linear_table(), models=models, ensembles={"s": STACK}, pick="s")

    assert ensemblecli.fit(spec_path, "m.ens").fits["trained"] == 5


def test_fit_from_a_run_reports_its_weights_and_threshold(ens, snapshot):
    run_spec(
        make_table(),
        models={"lr": "linear", "rf": FOREST, "knn": "knn"},
        ensembles={"vote": VOTE | {"vote": "hard", "weights": [2, 1, 2]}},
        pick="vote",
        threshold=0.3,
    )

    stdout = ens("fit", "runs/spec", "-o", "m.ens").stdout

    assert "lr 0.40, rf 0.20, knn 0.40" in stdout
    assert mask_patterns(stdout, FILE_SIZE_PATTERN, r"[\d.]+ s\b") == snapshot
    predictions = ensemblecli.predict("m.ens", "spec.csv")
    assert ((predictions.prediction == "yes") == (predictions["probability:yes"] >= 0.3)).all()


def test_fit_rejects_a_directory_without_a_run(ens, snapshot):
    assert ens("fit", ".", "-o", "m.ens", status=2).stderr == snapshot


def test_fit_does_not_overwrite_its_input(ens, snapshot):
    spec_path = write_spec(make_table(mixed=True))

    assert ens("fit", spec_path, "-o", "spec.csv", status=2).stderr == snapshot


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_typed_file_trains_the_same_model_as_its_csv(ens, suffix):
    frame = make_table(mixed=True)
    spec_path = write_spec(frame)
    write_table = frame.to_parquet if suffix == "parquet" else frame.to_excel
    write_table(f"typed.{suffix}", index=False)

    ens("fit", spec_path, "-o", "csv.ens")
    ens("fit", spec_path, "--data", f"typed.{suffix}", "-o", "typed.ens")

    expected = ens("predict", "csv.ens", "spec.csv").stdout
    assert ens("predict", "typed.ens", "spec.csv").stdout == expected


def test_fit_from_a_run_trains_its_pick_after_the_table_changed(ens, snapshot):
    frame = make_linear_table()
    frame["y"] += np.sin(frame.index)  # An exact formula would get a leakage notice.
    models = {name: {"type": "linear", "features": [name]} for name in "ab"}
    assert run_spec(frame, models=models, cv={"folds": 2}).result.pick == "a"
    assert ensemblecli.fit("runs/spec").notices == []
    frame.assign(a=frame.b, b=frame.a).to_csv("spec.csv", index=False)

    summary = ens("fit", "runs/spec", "-o", "m.ens", "--format=json")

    assert summary.json["entry"] == "a"
    assert len(summary.json["notices"]) == 1
    assert summary.stderr == snapshot
    assert ensemblecli.fit("runs/spec", settings=["pick=b"]).entry == "b"
