"""Calendar features are those of each value's own clock."""

import datetime

import numpy as np
import pandas as pd
import pytest
from support import fit_spec, load_dataset

from ensemblecli import EnsError


def fit_hour_model(*suffixes):
    """Fit a model that predicts the local hour, on times with each of `suffixes` in turn."""
    hours = np.arange(96) * 7 % 24
    texts = [
        f"2024-03-{1 + index // 8:02}T{hour:02}:00:00{suffixes[index // 24 % len(suffixes)]}"
        for index, hour in enumerate(hours)
    ]
    return fit_spec(pd.DataFrame({"at": texts, "y": hours}), models={"m": "decision_tree"})


TOKYO = datetime.timezone(datetime.timedelta(hours=9))


@pytest.mark.parametrize(
    ("training_suffixes", "values"),
    [
        (["+09:00"], ["2024-03-05T12:00+09:00", "2024-03-05 12:00", "2024-03-05T03:00Z"]),
        (["+09:00"], [datetime.datetime(2024, 3, 5, 12, tzinfo=TOKYO)]),
        ([""], ["2024-03-05 12:00", "2024-03-05 12:00-08:00", "5 Mar 2024 12:00 +0530"]),
        (["+01:00", "+02:00"], ["2024-03-05T12:00+01:00", "2024-03-05T12:00+02:00"]),
        (["Z"], ["2024-03-05T12:00Z", "2024-03-05 12:00", "2024-03-05T21:00+09:00"]),
    ],
    ids=["one offset", "typed", "no offset", "daylight saving", "UTC"],
)
def test_new_values_are_read_on_the_right_clock(training_suffixes, values):
    model = fit_hour_model(*training_suffixes)

    assert model.predict(pd.DataFrame({"at": values})).to_numpy() == pytest.approx(12)
    assert [model.predict({"at": value}) for value in values] == pytest.approx([12] * len(values))


def test_utc_is_rejected_after_training_on_several_offsets(snapshot):
    model = fit_hour_model("+01:00", "+02:00")

    with pytest.raises(EnsError) as error_info:
        model.predict({"at": "2024-03-05T12:00Z"})

    assert str(error_info.value) == snapshot


def test_zoned_midnights_have_the_features_of_their_dates():
    days = pd.date_range("2024-03-01", periods=60)
    y = np.sin(np.arange(60))

    zoned = load_dataset(pd.DataFrame({"at": days.tz_localize("Europe/Berlin"), "y": y}))
    naive = load_dataset(pd.DataFrame({"at": days, "y": y}))

    np.testing.assert_array_equal(zoned.features.values, naive.features.values)


@pytest.mark.parametrize("text", ["2022-W40", "2022W40", "2022Q4", "Q4 2022", "2022-Q4"])
def test_week_or_quarter_is_its_first_day(text):
    texts = [text, text.replace("2022", "2023")]
    expected = pd.Timestamp("2022-10-03" if "W" in text else "2022-10-01")

    data = load_dataset(pd.DataFrame({"at": texts, "y": [0.5, 1.5]}))

    assert pd.Timestamp(data.features.values[0, 0], unit="D") == expected
