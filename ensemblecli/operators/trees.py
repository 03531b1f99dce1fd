"""The operator for the decision trees of any library."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemblecli.operators.arrays import Array
from ensemblecli.operators.basic import Operator
from ensemblecli.operators.tree_arrays import TreeArrays
lazy from ensemblecli.operators.onnx_trees import trace_trees
lazy from ensemblecli.operators.tree_predictor import TreePredictor


@dataclass(frozen=True, eq=False)
class Trees(TreeArrays, Operator):
    """Sums the leaf values of decision trees, to shape `(row_count, width)`.

    A NumPy array runs through XGBoost's predictor, and a traced array through ONNX's TreeEnsemble.
    """

    @cached_property
    def _predictor(self) -> TreePredictor:
        return TreePredictor([self])

    def __call__(self, x: Array) -> Array:
        if type(x) is np.ndarray:
            return self._predictor(x)
        return trace_trees(self, x)
