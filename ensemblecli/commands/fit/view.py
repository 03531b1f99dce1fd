"""The result of `ens fit`, and its view."""

from typing import Any

from pydantic import Field

from ensemblecli.metrics import Task
from ensemblecli.render.displayable import Displayable
from ensemblecli.render.run import build_headline, format_fit_summary
from ensemblecli.render.view import Block, Note, View, format_file_size
from ensemblecli.results.result import DataInfo, Record


class FitResult(Displayable, Record):
    """A model that was trained on all rows, and the summary of its training."""

    entry: str
    file: str | None
    """The path of the model file, or None if the model is only in memory."""
    bytes: int
    """The size of the serialized model."""
    task: Task
    data: DataInfo
    weights: dict[str, float]
    """The final weight of each member."""
    threshold: float | None
    """The probability from which the positive class is predicted, if one was set or tuned."""
    fits: dict[str, int]
    """The numbers of `trained` and `cached` fits."""
    seconds: float
    notices: list[str]
    model: Any = Field(exclude=True, repr=False)
    """The model, as `ensemblecli.load` returns it."""

    def build_view(self) -> View:
        blocks: list[Block] = [build_headline(self.task, self.data)]
        if len(set(self.weights.values())) > 1:
            weights = ", ".join(f"{member} {weight:.2f}" for member, weight in self.weights.items())
            blocks.append(Note(f"Weights: {weights}."))
        if self.threshold is not None:
            blocks.append(Note(f"Threshold for {self.data.positive}: {self.threshold:.4g}."))

        outcome = f"Saved {self.entry} to {self.file}" if self.file else f"Trained {self.entry}"
        blocks.append(Note(f"{outcome} ({format_file_size(self.bytes)}).", tone="strong"))
        blocks.append(Note(format_fit_summary(self.fits, self.seconds), tone="muted"))

        record = self.model_dump(exclude={"data", "weights", "fits", "notices"}) | self.fits
        return View(blocks=blocks, data=self.model_dump(), records=[record])
