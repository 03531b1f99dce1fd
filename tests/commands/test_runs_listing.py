"""`ens runs`, which lists past runs."""

from support import make_table, run_spec


def test_empty_history_is_reported(ens, snapshot):
    assert ens("runs").stdout == snapshot


def test_each_run_is_listed_with_its_changes_from_the_previous_run(ens, snapshot):
    run_spec(make_table(), models={"m": "linear"})
    run_spec(make_table(), models={"m": "linear"})
    run_spec(make_table(row_count=160), models={"m": "dummy", "lr": "linear"})

    first, unchanged, changed = ens("runs", "spec", "--format=json").json

    assert [first["pick"], unchanged["pick"], changed["pick"]] == ["m", "m", "lr"]
    assert first["changes"] is None
    assert unchanged["changes"] == []
    assert changed["changes"] == snapshot(name="changes")
    assert f"{first['score']:.4f}" in ens("runs").stdout
    assert ens("runs", "spek", status=2).stderr == snapshot(name="mistyped name")
