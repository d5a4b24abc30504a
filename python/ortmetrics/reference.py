"""Each op in plain NumPy and float64. Written to be read, not to be fast."""

from ortmetrics._ops import fronts
from ortmetrics._ops.accuracy import Accuracy
from ortmetrics._ops.accuracy import compute as accuracy
from ortmetrics._ops.accuracy_from_indices import compute as accuracy_from_indices
from ortmetrics._ops.arrays import Array
from ortmetrics._ops.classification_error import compute as classification_error
from ortmetrics._ops.divergence import Divergence
from ortmetrics._ops.divergence import compute as divergence
from ortmetrics._ops.domain import BAD_LABEL_RANK, IGNORED_RANK, NAN_RANK
from ortmetrics._ops.in_top_k import compute as in_top_k
from ortmetrics._ops.label_stats import LabelStats, scores_above
from ortmetrics._ops.label_stats import compute as label_stats
from ortmetrics._ops.sparse_to_dense import compute as sparse_to_dense

__all__ = [
    "BAD_LABEL_RANK",
    "IGNORED_RANK",
    "NAN_RANK",
    "Accuracy",
    "Array",
    "Divergence",
    "LabelStats",
    "accuracy",
    "accuracy_from_indices",
    "classification_error",
    "divergence",
    "in_top_k",
    "label_stats",
    "scores_above",
    "sparse_to_dense",
]

fronts.adopt(__name__)
