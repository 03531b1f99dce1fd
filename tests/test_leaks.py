"""No information about a test row's target reaches the models that predict that row."""

import numpy as np
import pandas as pd
import pytest
from sample_specs import build_full_spec
from sklearn.model_selection import TimeSeriesSplit
from support import (
    DECIMAL_PATTERN,
    FOREST,
    LGBM,
    NO_CACHE,
    STACK,
    TASKS,
    VOTE,
    get_mean_score,
    get_run_error,
    make_table,
    read_run_predictions,
    run_spec,
)
from text_masks import collapse_whitespace, mask_patterns

from ensemblecli.data.splitting.splits import Rows, make_holdout
from ensemblecli.planning.experiment import open_experiment
from ensemblecli.planning.plan import PlannedEnsemble, iter_fits
from ensemblecli.spec.load import load_request


def build_nested_splits_spec():
    """Return the entries of the full spec that split their training rows again."""
    spec = build_full_spec("binary")
    model_names = ["lr", "rf", "stopped", "folded", "tuned"]
    ensemble_names = ["own", "blend", "stack"]
    return {
        "models": {name: spec["models"][name] for name in model_names},
        "ensembles": {name: spec["ensembles"][name] for name in ensemble_names},
    }


def make_customer_table():
    """Return 10 nearly identical rows for each of 30 customers, whose labels are random."""
    rng = np.random.default_rng(1)
    customer_ids = np.repeat(np.arange(30), 10)
    values = rng.normal(size=(30, 4))[customer_ids] + rng.normal(scale=0.01, size=(300, 4))
    customer_labels = rng.permutation(np.arange(30) % 2)
    frame = pd.DataFrame(values, columns=list("abcd"))
    return frame.assign(customer=customer_ids, y=customer_labels[customer_ids])


def split_paragraphs(stdout):
    """Return the blocks of `stdout` that blank lines separate, each on one line."""
    return [collapse_whitespace(block) for block in stdout.strip().split("\n\n")]


def iter_inner_goals(planned_entry):
    """Yield each member of the ensembles in `planned_entry`, with each inner fold's test rows."""
    if not isinstance(planned_entry, PlannedEnsemble):
        return
    for fold in planned_entry.rule_fit.inner_folds:
        for member in fold.members:
            yield member, fold.rows
    for member in planned_entry.members:
        yield from iter_inner_goals(member)


def list_planned_splits(spec_path):
    """Return the row indices of every training set, paired with those it predicts or stops on."""
    experiment = open_experiment(load_request(spec_path))
    splits = []
    goals = list(experiment.list_goals())
    for planned_entry, test_rows in goals:  # The loop also visits the goals that it appends.
        for fit in iter_fits([planned_entry], include_inner_folds=False):
            splits.append((fit.train_rows.index, test_rows.index))
            if isinstance(fit.stop, Rows):
                splits.append((fit.train_rows.index, fit.stop.index))
            elif fit.model.early_stopping:
                holdout = make_holdout(experiment.data, fit.train_rows, 0.2)
                splits.append((holdout.train.index, holdout.test.index))
        goals += [goal for goal in iter_inner_goals(planned_entry) if goal not in goals]
    return splits


@pytest.mark.parametrize("task", TASKS)
def test_predictions_for_a_fold_do_not_depend_on_its_targets(task):
    frame = make_table(task, 400, mixed=True).assign(part=np.arange(400) % 4)
    is_in_fold = frame.part == 2
    shuffled_frame = frame.copy()
    shuffled_frame.loc[is_in_fold, "y"] = np.random.default_rng(0).permutation(frame.y[is_in_fold])
    spec = build_full_spec(task) | {"cv": {"column": "part"}}
    if task == "regression":
        spec["interval"] = 0.8

    def predict_out_of_fold(frame):
        predictions = read_run_predictions(run_spec(frame, NO_CACHE, **spec))
        return predictions.iloc[:, 4:]  # The first columns identify the row and its target.

    original = predict_out_of_fold(frame)
    shuffled = predict_out_of_fold(shuffled_frame)

    assert len({column.partition(":")[0] for column in original.columns}) == 15
    pd.testing.assert_frame_equal(original[is_in_fold], shuffled[is_in_fold], check_exact=True)
    assert not original[~is_in_fold].equals(shuffled[~is_in_fold])


@pytest.mark.parametrize(("cv_key", "group_count"), [("group", 30), ("column", 5)])
def test_no_group_is_on_both_sides_of_any_split(cv_key, group_count):
    frame = make_customer_table()
    frame["customer"] %= group_count
    groups = frame.customer.to_numpy()

    run = run_spec(frame, cv={cv_key: "customer"}, **build_nested_splits_spec())

    assert all(entry.scores["roc_auc"].mean < 0.75 for entry in run.result.entries)
    splits = list_planned_splits("spec.yaml")
    assert len(splits) > 300
    assert all(set(groups[train]).isdisjoint(groups[test]) for train, test in splits)

    # Control: without the groups, the same table leaks.
    ungrouped_run = run_spec(frame.drop(columns="customer"), models={"rf": FOREST})
    assert get_mean_score(ungrouped_run, "rf") > 0.95


def test_fewer_groups_than_folds_is_an_error(snapshot):
    frame = make_customer_table()
    frame["customer"] %= 2

    assert get_run_error(frame, cv={"group": "customer"}) == snapshot


def test_fewer_rows_than_folds_is_an_error(snapshot):
    assert get_run_error(make_table(row_count=8), cv={"folds": 10}) == snapshot


@pytest.mark.parametrize(("cv_gap", "min_days_ahead"), [(0, 1), (4, 2), ("3d", 4)])
def test_no_model_is_trained_on_later_rows(cv_gap, min_days_ahead):
    days = np.random.default_rng(0).permutation(200) // 2
    frame = make_table(row_count=200)
    frame["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    if cv_gap:  # The first fold is too short for nested splits that each have a gap.
        spec = {"models": {"lr": "linear", "rf": FOREST}, "ensembles": {"stack": STACK}}
    else:
        spec = build_nested_splits_spec()

    run = run_spec(frame, cv={"time": "when", "gap": cv_gap}, **spec)

    assert not run.result.failures
    splits = list_planned_splits("spec.yaml")
    assert min(days[test].min() - days[train].max() for train, test in splits) >= min_days_ahead
    predictions = read_run_predictions(run)
    predicted_days = days[predictions.row]
    assert predictions.groupby(predicted_days).fold.nunique().max() == 1
    assert predicted_days.min() > 10


def test_time_folds_equal_time_series_split():
    frame = make_table(row_count=100).assign(t=np.arange(100))
    run_spec(frame, cv={"time": "t", "gap": 3})

    splits = open_experiment(load_request("spec.yaml")).folds.splits

    expected_splits = TimeSeriesSplit(5, gap=3).split(frame)
    for split, (expected_train, expected_test) in zip(splits, expected_splits, strict=True):
        assert split.train.index.tolist() == expected_train.tolist()
        assert split.test.index.tolist() == expected_test.tolist()


def test_stack_of_forests_finds_no_signal_in_random_labels(ens, snapshot):
    frame = make_table(row_count=300).assign(y=np.random.default_rng(3).choice(["no", "yes"], 300))
    models = {"rf": FOREST, "et": FOREST | {"type": "extra_trees"}}

    run = run_spec(frame, models=models, ensembles={"stack": STACK | {"meta": FOREST}})

    assert abs(get_mean_score(run, "stack") - 0.5) < 0.1
    assert {gain.verdict for gain in run.result["stack"].versus.values()} == {"unclear"}
    *_, verdict = split_paragraphs(ens("compare", run.directory).stdout)
    first_sentence, _, _ = verdict.partition(". ")  # The rest names the entry that scored best.
    assert mask_patterns(first_sentence, DECIMAL_PATTERN) == snapshot


def test_random_category_has_no_signal_under_any_encoding():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"code": [f"c{code}" for code in rng.integers(0, 200, 3000)]})
    frame["y"] = (rng.random(3000) < 0.05).astype(int)
    encodings = ["native", "codes", "one_hot", "target"]
    models = {encoding: LGBM | {"categories": encoding} for encoding in encodings}

    run = run_spec(frame, models=models | {"lr": "linear"}, ensembles={"stack": STACK})

    for entry in run.result.entries:
        assert abs(entry.scores["roc_auc"].mean - 0.5) < 0.08, entry.name


@pytest.mark.parametrize("task", TASKS)
def test_target_leakage_is_reported_and_row_numbers_are_excluded(task, snapshot):
    frame = make_table(task).sort_values("y")
    frame = frame.assign(line=range(150), copy=frame.y)

    result = run_spec(frame).result

    assert any("'copy'" in notice for notice in result.notices)
    assert result.notices == snapshot
    assert "line" not in result.data.columns
    assert "line" in run_spec(frame, data={"features": ["a", "line"]}).result.data.columns


def test_excluded_column_reaches_only_the_model_that_names_it():
    frame = make_table().sort_values("y").assign(line=range(150))
    models = {"explicit": FOREST | {"features": ["line"]}, "default": FOREST}

    run = run_spec(frame, models=models)

    assert get_mean_score(run, "explicit") > 0.95
    assert get_mean_score(run, "default") < 0.95


def test_vote_with_all_weight_on_one_member_has_no_gain(ens, snapshot):
    frame = make_table("regression")
    frame["y"] = 3 * frame.a - frame.b
    models = {"exact": "linear_regression", "dummy": "dummy"}

    run = run_spec(frame, models=models, ensembles={"vote": VOTE | {"weights": "greedy"}})

    assert run.result["vote"].versus["exact"].gain == 0
    assert run.result.pick == "exact"
    stdout = ens("compare", run.directory, "--min-gain", 0, status=1).stdout
    *_, verdict, _gate_table, _gate_summary = split_paragraphs(stdout)
    assert mask_patterns(verdict, DECIMAL_PATTERN) == snapshot


def test_blend_is_compared_with_members_trained_on_the_whole_fold():
    models = {"rf": FOREST}
    forest_run = run_spec(make_table(), models=models)

    blend_run = run_spec(make_table(), models=models, ensembles={"blend": {"method": "blending"}})

    assert blend_run.result["rf"].scores == forest_run.result["rf"].scores
    expected_gain = get_mean_score(blend_run, "blend") - get_mean_score(forest_run, "rf")
    assert blend_run.result["blend"].versus["rf"].gain == pytest.approx(expected_gain)
