"""The record that a graft leaves in a model's metadata, and the way to take a graft off again."""

import dataclasses
import json
from typing import Any, get_type_hints

import onnx_ir as ir

from ortmetrics._errors import ModelError, listing
from ortmetrics._graph.editing import prune
from ortmetrics._model.fingerprint import Recipes, fingerprint, scored_names
from ortmetrics._typed_json import typed_fields

KEY = "ortmetrics"
FORMAT = 2

_OPTIONAL_SETTINGS = {"label_output": str | None, "class_names": list[str] | None}


@dataclasses.dataclass(frozen=True)
class Manifest:
    metrics: list[str]
    settings: dict[str, Any]
    classes: list[int] | list[str] | None
    checksum: str  # of the model before any graft
    inputs: dict[str, str]  # from "labels", "weights" and "groups" to the input's name
    outputs: dict[str, str]  # from a metric or a sum to the output's name
    task: str  # which checks the rest of the settings
    # Of the model that `checksum` names, so that a later edit shows. `store` works it out.
    fingerprint: str | None = None

    def store(self, model: ir.Model) -> None:
        fields = dataclasses.asdict(self) | {"fingerprint": self._source_fingerprint(model)}
        model.metadata_props[KEY] = json.dumps({"format": FORMAT, **fields})

    def _source_fingerprint(self, model: ir.Model) -> str | None:
        if earlier := removed_graft(model):  # the model may have been edited since
            return earlier.fingerprint
        recipes = Recipes(model)
        if recipes.has_external_weights:  # which attach never reads
            return None
        return fingerprint(recipes.hashes(), self.settings)


def read_manifest(model: ir.Model) -> Manifest | None:
    if KEY not in model.metadata_props:
        return None
    try:
        manifest = _parsed(model.metadata_props[KEY])
        _check_names(manifest, model.graph)
    except (ValueError, TypeError, RecursionError) as error:
        raise damaged(error) from None
    return manifest


def remove_graft(model: ir.Model, manifest: Manifest) -> None:
    graph = model.graph
    kept = [value for value in graph.outputs if value.name not in manifest.outputs.values()]
    scored = scored_names(manifest.settings)
    graph.outputs[:] = [*kept, *(v for node in graph for v in node.outputs if v.name in scored)]
    prune(model)
    graph.outputs[:] = kept
    added = [value for value in graph.inputs if value.name in manifest.inputs.values()]
    if used := [value.name for value in added if value.uses()]:
        raise damaged(f"an output that it does not list needs {listing(used)}")
    graph.inputs[:] = [value for value in graph.inputs if value not in added]
    del model.metadata_props[KEY]
    model.meta[KEY] = manifest


def removed_graft(model: ir.Model) -> Manifest | None:
    return model.meta.get(KEY)


def _parsed(text: str) -> Manifest:
    stored = json.loads(text)
    version = typed_fields(stored, {"format": int})["format"]
    if not 1 <= version <= FORMAT:
        raise ModelError(f"the model's graft has format {version}; upgrade ortmetrics to read it")
    stored.setdefault("task", "classification")  # the only one in format 1
    if version == 1:
        stored["fingerprint"] = None
    manifest = Manifest(**typed_fields(stored, get_type_hints(Manifest)))
    typed_fields(
        dict.fromkeys(_OPTIONAL_SETTINGS) | manifest.settings, {"output": str} | _OPTIONAL_SETTINGS
    )
    typed_fields(manifest.inputs, {"labels": str})
    return manifest


def _check_names(manifest: Manifest, graph: ir.Graph) -> None:
    for names, values in ((manifest.inputs, graph.inputs), (manifest.outputs, graph.outputs)):
        if absent := set(names.values()) - {value.name for value in values}:
            raise ValueError(f"the graph has no {listing(sorted(absent))}")


def damaged(cause: object) -> ModelError:
    return ModelError(
        f"the model's {KEY!r} metadata is damaged: {cause}; attach to the original model again"
    )
