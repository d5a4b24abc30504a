"""A model that runs on its own, and hands its tensors to the graph that scores them."""

import onnx_ir as ir

from ortmetrics._graph import editing
from ortmetrics._graph.builder import Builder, Tensor
from ortmetrics._model.head import Head
from ortmetrics._model.lineage import is_constant

_KEEP_THEIR_TYPE = ("MatMul", "Gemm", "FusedMatMul", "MatMulNBits")


class Trunk:
    """Moves values out of a model: constants are copied, and the rest become its outputs."""

    def __init__(self, model: ir.Model, b: Builder, prefix: str) -> None:
        self.model, self._b, self.prefix = model, b, prefix
        self.moved: dict[ir.Value, ir.Value] = {}
        self.links: list[str] = []  # once it is cut, the inputs that its outputs feed
        self._links: dict[ir.Value, Tensor] = {}
        self._weights: list[ir.Value] = []

    def _link(self, value: ir.Value) -> Tensor:
        if value not in self._links:
            assert value.dtype is not None
            self._links[value] = self._b.input(
                f"{self.prefix}{len(self._links)}", value.dtype, None
            )
        return self._links[value]

    def fetch(self, value: ir.Value) -> Tensor:
        return Tensor(self._b, self.move(value)) if is_constant(value) else self._link(value)

    def move(self, value: ir.Value) -> ir.Value:
        if value not in self.moved:
            self.moved[value] = self._moved(value)
        return self.moved[value]

    def _moved(self, value: ir.Value) -> ir.Value:
        node = value.producer()
        if node is None:
            name = f"{self.prefix}weight{len(self._weights)}"
            self._weights.append(ir.Value(name=name, const_value=value.const_value))
            return self._weights[-1]
        if node.op_type == "DynamicQuantizeLinear":
            return self._link(value).value
        inputs = [Tensor(self._b, self.move(v)) if v else None for v in node.inputs]
        attributes = {name: attribute.value for name, attribute in node.attributes.items()}
        return self._b.node(node.op_type, inputs, [value.dtype], node.domain, **attributes)[0].value

    def can_move(self, head: Head) -> bool:
        """The hidden rows become an input of the other graph, which must declare their type."""
        for value in (head.hidden, *head.side_inputs):
            _infer_type(value)
        product = head.steps[0][0]
        dtypes = [value.dtype for value in product.inputs[1:] if value and value.dtype]
        floats = [dtype for dtype in dtypes if dtype.is_floating_point()]
        if head.hidden.dtype is None and product.op_type in _KEEP_THEIR_TYPE and floats:
            head.hidden.dtype = floats[0]
        return head.hidden.dtype is not None

    def cut(self, into: ir.Model) -> None:
        """Leaves the model only the outputs that were fetched, and makes those inputs of `into`."""
        self.model.graph.outputs[:] = list(self._links)
        editing.prune(self.model)
        editing.drop_unused_inputs(self.model)
        into.graph.inputs.extend(tensor.value for tensor in self._links.values())
        for weight in self._weights:
            into.graph.register_initializer(weight)
        self.links = [tensor.value.name or "" for tensor in self._links.values()]


def _infer_type(value: ir.Value) -> None:
    """For the few ops that lead into a head. ONNX's own inference stops at contrib ops."""
    node = value.producer()
    if node is None:
        return
    if node.op_type == "DynamicQuantizeLinear":
        for output, dtype in zip(node.outputs, ("UINT8", "FLOAT", "UINT8"), strict=True):
            output.dtype = ir.DataType[dtype]
    elif value.dtype is None and node.op_type in (
        "Transpose",
        "QuantizeLinear",
        "DequantizeLinear",
    ):
        source = node.inputs[{"Transpose": 0, "DequantizeLinear": 1}.get(node.op_type, -1)]
        if source and source.dtype:
            value.dtype = source.dtype
