"""The base class of all the methods that combine or adjust predictions.

A *rule* learns a *combiner* from its members' held-out predictions. The combiner (see the `fitted`
package) is a data object that maps the members' predictions for any rows to the ensemble's. It
uses the Array API, so that the same code can be traced into ONNX.
"""

from dataclasses import dataclass
from typing import ClassVar

from ensemblecli.data.dataset import Dataset
from ensemblecli.fitted.combiner import Combiner, MemberPredictions


@dataclass(frozen=True)
class Rule:
    """A method of learning a combiner. Its `repr` is part of the key of each fit of the rule."""

    needs_predictions: ClassVar[bool] = True
    """Whether `learn` uses held-out predictions at all."""
    may_drop_members: ClassVar[bool] = False
    """Whether a member can get weight 0, in which case its final fit should wait for the rule."""

    @property
    def has_few_parameters(self) -> bool:
        """Whether the rule has too few parameters to overfit the predictions it learns from.

        If so, a rule above it can learn from its output on those same predictions. Otherwise it
        is learned again within each inner fold.
        """
        return True

    @property
    def reads_features(self) -> bool:
        """Whether `learn` uses `data.features`, which is otherwise left empty."""
        return False

    def learn(self, member_predictions: MemberPredictions, data: Dataset) -> Combiner:
        """Learn a combiner from one array of held-out predictions per member.

        `data` has exactly the rows that were predicted. Each array has the shape `(row_count,)`
        for regression, and otherwise `(row_count, class_count)`.
        """
        raise NotImplementedError
