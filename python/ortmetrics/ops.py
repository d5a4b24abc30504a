"""Node builders for the `ai.ortmetrics` ops.

ONNX Runtime neither checks a custom op's attributes nor infers its shapes, so these builders do.
An input is a name or a `ValueInfoProto`; only the latter gives per-row outputs a declared shape.
An output named "" is left out. With `wait=False`, a bad label or index on CUDA poisons the outputs
instead of failing the run.
"""

from onnx import ModelProto

from ortmetrics._errors import OptionError
from ortmetrics._ops import fronts
from ortmetrics._ops.accuracy import build as accuracy
from ortmetrics._ops.accuracy_from_indices import build as accuracy_from_indices
from ortmetrics._ops.classification_error import build as classification_error
from ortmetrics._ops.divergence import build as divergence
from ortmetrics._ops.domain import DOMAIN, MAX_TOP_KS, OPSET, SCORE_KINDS, ScoreKind, check_kind
from ortmetrics._ops.in_top_k import build as in_top_k
from ortmetrics._ops.label_stats import build as label_stats
from ortmetrics._ops.nodes import Built, Operand
from ortmetrics._ops.sparse_to_dense import build as sparse_to_dense

__all__ = [
    "DOMAIN",
    "MAX_TOP_KS",
    "OPSET",
    "SCORE_KINDS",
    "Built",
    "Operand",
    "ScoreKind",
    "accuracy",
    "accuracy_from_indices",
    "check_kind",
    "classification_error",
    "divergence",
    "in_top_k",
    "label_stats",
    "sparse_to_dense",
    "with_functions",
]


def with_functions(model: ModelProto) -> ModelProto:
    """Makes a model run without the library too, on functions of standard ops.

    Args:
        model: A model with `ai.ortmetrics` nodes. It is not changed.

    Returns:
        A copy with one model-local function for each op that it uses.

    Raises:
        OptionError: The model's opset is too old for an op, or two nodes of one op differ in form
            or type and so cannot share a function.
        ModelError: The model cannot be read.

    Example:
        >>> import ortmetrics as om
        >>> from onnx import TensorProto, helper
        >>> scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["N", 10])
        >>> labels = helper.make_tensor_value_info("labels", TensorProto.INT64, ["N"])
        >>> node, outputs = om.ops.accuracy(scores, labels)
        >>> graph = helper.make_graph([node], "example", [scores, labels], outputs)
        >>> opsets = [helper.make_opsetid("", 18), om.ops.OPSET]
        >>> model = om.ops.with_functions(helper.make_model(graph, opset_imports=opsets))
        >>> [function.name for function in model.functions]
        ['Accuracy']
    """
    from ortmetrics._graph import model_files
    from ortmetrics._ops.portable import embed_functions

    copy = model_files.to_ir(model_files.read_model(model)[0])
    if problem := embed_functions(copy):
        raise OptionError(problem)
    return model_files.to_proto(copy)


fronts.adopt(__name__)
