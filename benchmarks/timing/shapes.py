"""Seeded tables of ordinary and extreme shapes, and the spec that commands.py runs on each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

VOCABULARY_SIZE = 20_000
WORD_LENGTH = 6
LINEAR_AND_LIGHTGBM = {"lr": "linear", "lgbm": {"type": "lightgbm", "params": {"n_estimators": 20}}}
LINEAR_AND_NAIVE_BAYES = {"lr": "linear", "nb": "naive_bayes"}
MANY_LINEAR_MODELS = {
    f"lr{index}": {"type": "linear", "params": {"C": 1.05**index / 100}} for index in range(199)
}


@dataclass(frozen=True, kw_only=True)
class Shape:
    """The dimensions of a classification table, and the models to train on it."""

    models: dict
    row_count: int
    numeric_column_count: int = 12
    class_count: int = 2
    words_per_row: int = 0
    """The length of the text column `note`. With 0 there is no such column."""

    def build_table(self, scale):
        """Return the table with `scale` times `row_count` rows."""
        rng = np.random.default_rng(7)
        row_count = round(self.row_count * scale)
        X = rng.normal(size=(row_count, self.numeric_column_count)).round(4)
        table = pd.DataFrame(X).add_prefix("x")
        table["shop"] = rng.choice(list("ABCDEFGH"), row_count)

        signal = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(0, 0.5, row_count)
        class_indices = pd.qcut(signal, self.class_count, labels=False)
        table["y"] = [f"class {index}" for index in class_indices]
        if self.words_per_row:
            table["note"] = _generate_texts(rng, row_count, self.words_per_row)
        return table

    def build_spec(self):
        return {
            "data": {"path": "table.csv", "target": "y", "task": "classification"},
            "models": self.models,
            "ensembles": {"vote": {"method": "voting"}},
            "pick": "vote",
        }


def _generate_texts(rng, row_count, words_per_row):
    """Return texts of random words, whose frequencies follow Zipf's law."""
    letters = rng.choice(list("abcdefghiklmnoprstuw"), (VOCABULARY_SIZE, WORD_LENGTH))
    vocabulary = np.array(["".join(word) for word in letters])
    word_indices = rng.zipf(1.2, (row_count, words_per_row)) % VOCABULARY_SIZE
    return [" ".join(words) for words in vocabulary[word_indices]]


SHAPES = {
    "small": Shape(row_count=1000, models=LINEAR_AND_LIGHTGBM),
    "large": Shape(row_count=100_000, models=LINEAR_AND_LIGHTGBM),
    "5,000 columns": Shape(row_count=500, numeric_column_count=5000, models=LINEAR_AND_LIGHTGBM),
    "500 classes": Shape(row_count=2500, class_count=500, models=LINEAR_AND_NAIVE_BAYES),
    "long text": Shape(row_count=1000, words_per_row=1000, models=LINEAR_AND_LIGHTGBM),
    "200 entries": Shape(row_count=1000, models=MANY_LINEAR_MODELS),
}
