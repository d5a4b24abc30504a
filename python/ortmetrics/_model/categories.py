"""What a scikit-learn export expects in a text input whose cell is empty."""

import onnx_ir as ir

from ortmetrics._inputs import Categories

_MOVING = {"Identity", "Reshape", "Concat", "Gather", "ArrayFeatureExtractor", "Slice", "Flatten"}


def categories_of(value: ir.Value) -> Categories:
    """From the imputers and encoders that first read the input."""
    markers: list[str] = []
    known: set[str] = set()
    waiting, seen = [value], set()
    while waiting:
        for node in waiting.pop().consumers():
            if node in seen:
                continue
            seen.add(node)
            if node.op_type in _MOVING or node.op_type == "Where":
                waiting += node.outputs
            elif node.op_type in ("LabelEncoder", "OneHotEncoder"):
                name = "keys_strings" if node.op_type == "LabelEncoder" else "cats_strings"
                keys = list(node.attributes.get_strings(name, ()))
                known.update(keys)
                if _is_imputer(node, keys):
                    markers.insert(0, keys[0])
                elif _ends_with_missing(keys):
                    markers.append(keys[-1])
    if "" in known:
        return Categories("", frozenset(known))
    return Categories(markers[0] if markers else None, frozenset(known))


def _is_imputer(node: ir.Node, keys: list[str]) -> bool:
    """skl2onnx's imputer flags its `missing_values` with a 1, and casts that to a condition."""
    flags = list(node.attributes.get_ints("values_int64s", ()))
    is_cast = any(user.op_type == "Cast" for user in node.outputs[0].consumers())
    return len(keys) == 1 and flags == [1] and is_cast


def _ends_with_missing(keys: list[str]) -> bool:
    """scikit-learn sorts categories and puts NaN or None last; skl2onnx spells them with str()."""
    return keys[-1:] == ["nan"] or (keys[-1:] == ["None"] and keys != sorted(keys))
