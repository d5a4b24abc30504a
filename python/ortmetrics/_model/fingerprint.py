"""A hash for each tensor, of all the nodes and weights that compute it.

Inner names, and where the weights are stored, play no part. So a tensor keeps its hash through a
graft or a copy, and loses it to any edit that could change its values. Saved reports hold these
hashes, so a change to what goes into them stops those reports from merging with new ones.
"""

import graphlib
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from threading import Event
from typing import Any

import onnx_ir as ir

from ortmetrics._errors import ModelError
from ortmetrics._graph import in_place

_READ_BYTES = 16 << 20

_Key = ir.Value | ir.Node | ir.Function


class Recipes:
    """What each value and node is made of. Later edits to the model do not reach this copy."""

    def __init__(self, model: ir.Model) -> None:
        self._functions = model.functions
        self._opset = model.opset_imports.get("")
        self._parts: dict[_Key, list[Any]] = {}
        self.has_external_weights = False
        for function in model.functions.values():
            self._parts[function] = [
                *map(self._value, function.outputs),
                *self._attributes(function.attributes),
            ]
        for graph in (model.graph, *(function.graph for function in model.functions.values())):
            for node in graph.all_nodes():
                self._add_node(node)
        outputs = [output for node in model.graph for output in node.outputs]
        self._named = {v.name: self._value(v) for v in (*model.graph.inputs, *outputs) if v.name}

    def hashes(self, abandoned: Event | None = None) -> dict[str, bytes]:
        """By the name of each tensor in the main graph. This reads every weight."""
        needs = {
            key: [part for part in parts if isinstance(part, _Key)]
            for key, parts in self._parts.items()
        }
        done: dict[_Key, bytes] = {}
        try:
            for key in graphlib.TopologicalSorter(needs).static_order():
                digest = hashlib.sha256()
                for part in self._parts.get(key, []):
                    for piece in [done[part]] if isinstance(part, _Key) else _bytes_of(part):
                        if abandoned and abandoned.is_set():
                            return {}
                        digest.update(piece)
                done[key] = digest.digest()
        except graphlib.CycleError:
            raise ModelError("the model is malformed: its graph has a cycle") from None
        except (OSError, ValueError, TypeError) as error:
            raise ModelError(f"cannot read the model's weights: {error}") from None
        return {name: done[value] for name, value in self._named.items()}

    def _add_node(self, node: ir.Node) -> None:
        inputs = list(node.inputs)
        while inputs and inputs[-1] is None:
            inputs.pop()
        self._parts[node] = [
            (node.domain, node.op_type, None if node.domain else self._opset),
            self._functions.get(node.op_identifier()),
            *(None if value is None else self._value(value) for value in inputs),
            *self._attributes(node.attributes),
        ]

    def _value(self, value: ir.Value) -> ir.Value:
        if value in self._parts:
            return value
        if (node := value.producer()) is not None:
            self._parts[value] = [node, value.index()]
        elif value.const_value is not None:
            self._parts[value] = [self._tensor(value.const_value)]
        else:
            self._parts[value] = [value.name]
        return value

    def _tensor(self, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        is_external = isinstance(tensor, ir.ExternalTensor)
        self.has_external_weights |= is_external and in_place.MARK not in tensor.metadata_props
        return tensor

    def _attributes(self, attributes: Mapping[str, ir.Attr]) -> Iterator[Any]:
        for name, attribute in sorted(attributes.items()):
            value = attribute.value
            if name == "training_mode" and value == 0:  # pruning spells out this default
                continue
            yield name, attribute.ref_attr_name
            if attribute.is_ref() or value is None:
                continue
            if attribute.type == ir.AttributeType.GRAPH:
                yield [formal.name for formal in value.inputs]
                yield from map(self._value, value.outputs)
            elif attribute.type == ir.AttributeType.TENSOR:
                yield self._tensor(value)
            elif isinstance(value, Sequence) and not isinstance(value, str | bytes):
                yield tuple(value)
            else:
                yield value


def scored_names(settings: Mapping[str, Any]) -> list[str]:
    return [settings[role] for role in ("output", "label_output") if settings.get(role)]


def fingerprint(hashes: Mapping[str, bytes], settings: Mapping[str, Any]) -> str:
    """Of the tensors that `settings` score, or of the whole graph if one is inside a branch."""
    names = scored_names(settings)
    known = all(name in hashes for name in names)
    chosen: Sequence[bytes] = [hashes[n] for n in names] if known else sorted(hashes.values())
    return hashlib.sha256(b"".join(chosen)).hexdigest()[:32]


def _bytes_of(part: Any) -> Iterator[bytes]:
    if not isinstance(part, ir.ExternalTensor | ir.StringTensor | ir.serde.TensorProtoTensor):
        yield ascii(part).encode() + b"\0"
        return
    yield ascii((int(part.dtype), list(part.shape))).encode()
    if isinstance(part, ir.StringTensor):
        yield ascii(list(part.string_data())).encode()
    elif isinstance(part, ir.ExternalTensor):
        with Path(part.path).open("rb") as file:
            file.seek(part.offset or 0)
            for start in range(0, part.nbytes, _READ_BYTES):
                yield file.read(min(_READ_BYTES, part.nbytes - start))
            if stamp := part.metadata_props.get(in_place.MARK):
                in_place.check_unchanged(file, stamp)
    else:
        yield part.tobytes()
