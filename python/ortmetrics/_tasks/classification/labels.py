"""The nodes between a graft's labels input and the class positions that the ops take."""

import numpy as np

from ortmetrics._errors import ModelError
from ortmetrics._graph.builder import INT64, Tensor
from ortmetrics._tasks.classification.classifier import Classifier


def label_positions(classifier: Classifier, labels: Tensor) -> Tensor:
    """Labels as the ops take them: at least 32 bits wide, and offset."""
    return (
        labels.astype(INT64) + classifier.label_offset
        if classifier.label_offset
        else labels.astype(INT64)
    )


def encode_class_ids(classifier: Classifier, labels: Tensor) -> Tensor:
    """From the model's own class ids to positions. The empty string is the ignored name."""
    ids = classifier.class_ids or []
    positions = [position - classifier.label_offset for position in range(len(ids))]
    text = isinstance(ids[0], str)
    mapping = dict(zip(ids, positions, strict=True)) | {
        "" if text else classifier.ignore_index: classifier.ignore_index
    }
    imports = classifier.model.ir.opset_imports
    if imports.get("ai.onnx.ml", 2) < 2 and any(
        n.op_type == "LabelEncoder" for n in classifier.model.ir.graph
    ):
        raise ModelError("the model's version 1 LabelEncoder rules out mapping its class ids")
    imports["ai.onnx.ml"] = max(imports.get("ai.onnx.ml", 2), 2)
    return labels.builder.node(
        "LabelEncoder",
        [labels],
        [INT64],
        "ai.onnx.ml",
        **{"keys_strings" if text else "keys_int64s": list(mapping)},
        values_int64s=list(mapping.values()),
        default_int64=np.iinfo(np.int32).min,
    )[0]
