"""The record that a graft leaves in a model's metadata, and the way to take a graft off again."""

import dataclasses
import json
from typing import Any

import onnx_ir as ir

from ortmetrics._errors import ModelError
from ortmetrics._graph.editing import prune

KEY = "ortmetrics"
FORMAT = 1


@dataclasses.dataclass(frozen=True)
class Manifest:
    metrics: list[str]
    settings: dict[str, Any]
    classes: list[Any] | None
    checksum: str  # of the model before any graft
    inputs: dict[str, str]  # from "labels", "weights" and "groups" to the input's name
    outputs: dict[str, str]  # from a metric or a sum to the output's name

    def store(self, model: ir.Model) -> None:
        model.metadata_props[KEY] = json.dumps({"format": FORMAT, **dataclasses.asdict(self)})


def read_manifest(model: ir.Model) -> Manifest | None:
    if KEY not in model.metadata_props:
        return None
    try:
        fields = json.loads(model.metadata_props[KEY])
        if (version := fields.pop("format")) != FORMAT:
            raise ModelError(
                f"the model's graft has format {version}; upgrade ortmetrics to read it"
            )
        return Manifest(**fields)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise ModelError(f"the model's {KEY!r} metadata is damaged: {error}") from None


def remove_graft(model: ir.Model, manifest: Manifest) -> None:
    graph = model.graph
    kept = [value for value in graph.outputs if value.name not in manifest.outputs.values()]
    scores = [v for node in graph for v in node.outputs if v.name == manifest.settings["output"]]
    graph.outputs[:] = [*kept, *scores]
    prune(model)
    graph.outputs[:] = kept
    graph.inputs[:] = [
        value for value in graph.inputs if value.name not in manifest.inputs.values()
    ]
    del model.metadata_props[KEY]
