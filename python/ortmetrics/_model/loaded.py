"""A model that has been read, with any earlier graft taken off."""

import numpy as np
import onnx_ir as ir

from ortmetrics._graph import editing, model_files
from ortmetrics._inputs import Input
from ortmetrics._model import classical, lineage
from ortmetrics._model.categories import categories_of
from ortmetrics._model.identity import Identity
from ortmetrics._model.manifest import read_manifest, remove_graft
from ortmetrics._model.scores import dims_of
from ortmetrics._side_files import SideFiles


class LoadedModel:
    def __init__(self, source: model_files.Model, to_run: bool = True) -> None:
        """A model that is only grafted needs no weights, and gets no identity."""
        proto, self.path, self.checksum = model_files.read_model(source, to_run)
        proto = editing.with_usable_opset(proto)
        (model_files.pin_weights if to_run else model_files.confine_weights)(proto, self.path)
        self.files = SideFiles(self.path)
        for file in model_files.files_of(proto, self.path):
            self.files.reads.add(file)
        self.ir = model_files.to_ir(proto)
        if self.path and not to_run:  # a class list can be among the weights
            ir.external_data.set_base_dir(self.ir.graph, self.path.parent)

        self.earlier = read_manifest(self.ir)
        if self.earlier:
            remove_graft(self.ir, self.earlier)
            self.checksum = self.earlier.checksum
        if to_run:
            self.identity = Identity(self.checksum, self.ir)
            editing.take_branch_without_cache(self.ir.graph)

    @property
    def opset(self) -> int:
        return self.ir.opset_imports[""]

    @property
    def weight_count(self) -> int:
        """Those in attributes too, as trees and support vectors are."""
        held = [v.const_value for g in self.ir.graphs() for v in g.initializers.values()]
        for node in self.ir.graph.all_nodes():
            held += [attribute.value for attribute in node.attributes.values()]
        return sum(
            len(item) if isinstance(item, tuple) else getattr(item, "size", 0) for item in held
        )

    def inputs_for(self, *outputs: ir.Value) -> list[Input]:
        """The inputs that must be fed to get these tensors."""
        values = list(self.ir.graph.inputs)
        if classical.is_classical(self.ir):  # ML.NET takes the label too, only to echo it
            needed = lineage.ancestors(*outputs)
            values = [value for value in values if value in needed]
        inputs = []
        for value in values:
            if value.is_initializer() or not isinstance(value.type, ir.TensorType):
                continue
            name, dims = value.name or "", dims_of(value)
            if value.dtype == ir.DataType.STRING:
                inputs.append(Input(name, np.dtype(object), dims, categories_of(value)))
            else:
                inputs.append(Input(name, value.type.dtype.numpy(), dims))
        return inputs
