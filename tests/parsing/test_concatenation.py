"""Several data files are concatenated into one table."""

import numpy as np
import pytest
from support import make_table, run_spec, write_spec

# The codes of the first 100 rows parse as numbers, and only the second file shows they are text.
TABLE = make_table(mixed=True).assign(code=["1.10", "2.20"] * 50 + ["V45"] * 50)


def test_files_in_different_formats_equal_the_single_table(ens):
    expected = run_spec(TABLE).result
    TABLE[:100].to_csv("a.csv", index=False)
    reversed_columns = TABLE[100:].iloc[:, ::-1]
    reversed_columns.rename(columns=str.upper).to_parquet("b.parquet")

    result = ens("run", "spec.yaml", "--data", "a.csv", "--data", "b.parquet", "--format=json").json

    assert result["data"]["fingerprint"] == expected.data.fingerprint
    # A notice would mean that the run could not reopen its two files.
    assert ens("explain", "runs/spec", "--format=json").stderr == ""


@pytest.mark.parametrize(
    ("second_file", "location"),
    [
        pytest.param("c.csv", "c.csv:2: column 'a'", id="invalid value"),
        pytest.param("d.csv", "d.csv", id="missing column"),
        pytest.param("e.csv", "e.csv", id="other decimal separator"),
        pytest.param("a.csv", "a.csv", id="same file twice"),
    ],
)
def test_incompatible_second_file_is_rejected(ens, second_file, location, snapshot):
    spec_path = write_spec(TABLE)
    TABLE[:100].to_csv("a.csv", index=False)
    TABLE[100:].assign(a=["x", *np.ones(49)]).to_csv("c.csv", index=False)
    TABLE.drop(columns="b").to_csv("d.csv", index=False)
    TABLE.to_csv("e.csv", index=False, sep=";", decimal=",")

    output = ens("check", spec_path, "--data", "a.csv", "--data", second_file, status=2)

    assert location in output.stderr
    assert output.stderr == snapshot
