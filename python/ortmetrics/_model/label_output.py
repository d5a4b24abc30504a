"""A model's own label output: the node that decides it, and the class that each decision means."""

import dataclasses
import re
from typing import Any

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from ortmetrics._model import classical, lineage

_COMPARISONS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Binarizer", "Round", "Sign"}
_RESHAPING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}
_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}
_LOOKUPS = {"Gather", "ArrayFeatureExtractor"}
_ENCODERS = {"LabelEncoder", "CategoryMapper"}
# Each turns one value into one value, so a chain of them only renames the classes.
_RENAMING = {"Cast", "Not", "Where", "Concat", *_RESHAPING, *_ARITHMETIC, *_LOOKUPS, *_ENCODERS}
_LABEL_NAME = re.compile(r"label|pred|class", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class LabelOutput:
    output: ir.Value
    decision: ir.Value  # the label before any renaming
    renaming: tuple[ir.Node, ...]  # from the decision to the output
    is_readable: bool = True  # whether we know how the decision is made

    @property
    def decider(self) -> ir.Node:
        node = self.decision.producer()
        assert node is not None
        return node

    @property
    def evidence(self) -> ir.Value | None:
        """The scores that the decision was made from. None for a rule that we cannot read."""
        node = self.decider
        if not self.is_readable:
            return None
        if node.op_type in classical.CLASSIFIERS:
            return node.outputs[1]
        if node.op_type in ("ArgMax", "ArgMin", "TopK"):
            return node.inputs[0]
        return _only_variable(node) if node.op_type in _COMPARISONS else None

    @property
    def takes_highest(self) -> bool:
        """Whether the evidence has a score for each class, and the highest one wins."""
        node = self.decider
        if not self.is_readable:
            return False
        if node.op_type == "TopK":
            return bool(node.attributes.get_int("largest", 1))
        return node.op_type in ("ArgMax", "LinearClassifier", "TreeEnsembleClassifier")

    @property
    def is_comparison(self) -> bool:
        return self.evidence is not None and self.decider.op_type in _COMPARISONS

    def by_its_output(self) -> "LabelOutput":
        """For when the output is all that we can go by."""
        return LabelOutput(self.output, self.output, (), is_readable=False)

    def decisions(self, classes: int | None) -> list[Any] | None:
        """What `decision` holds for each class, in the order of the scores."""
        node = self.decider
        if self.evidence is None:
            listed = classical.listed_classes(node.graph) if node.graph else None
            listed = listed or classical.baseline_classes(self.output)
            if listed or self.decision.dtype == ir.DataType.STRING:
                return listed
        elif node.op_type in classical.CLASSIFIERS:
            return classical.class_labels(node)
        elif node.op_type == "Sign":
            return [-1, 1]
        elif node.op_type in _COMPARISONS:
            true_when_low = node.op_type.startswith("Less") == (node.inputs[0] is self.evidence)
            return [1, 0] if true_when_low else [0, 1]
        for step in self.renaming:  # a table of names gives a count that the shapes may not
            if step.op_type in _LOOKUPS and (table := _constant(step.inputs[0])) is not None:
                classes = classes or table.size
        return list(range(classes)) if classes else None

    def class_ids(self, decisions: list[Any]) -> list[Any] | None:
        """What the output holds for each of those decisions. None if that cannot be worked out."""
        ids: NDArray[Any] | None = np.array(decisions)
        for node in self.renaming:
            ids = None if ids is None else _renamed(node, ids)
        if ids is None or ids.dtype.kind in "US":
            return None if ids is None else ids.astype(str).tolist()
        return [int(i) if i == int(i) else str(i) for i in ids]

    def belongs_to(self, scores: ir.Value) -> bool:
        """False for the label of another head, and for scores from deep inside the model."""
        start = lineage.before_softmax(scores)
        if classical.baseline_classes(self.output):  # neither is computed from the other
            return classical.repeats_a_constant(start)
        if self.evidence is not None and lineage.depends_on(
            scores, lineage.before_softmax(self.evidence)
        ):
            return True
        return scores.is_graph_output() and lineage.depends_on(self.decision, start)


def label_outputs(graph: ir.Graph, known: str | None = None) -> list[LabelOutput]:
    """One for each decision. Outputs that echo an input or list the classes are not among them.

    `known` names an output that is a label, whatever it looks like.
    """
    labels: dict[ir.Value, LabelOutput] = {}
    for output in graph.outputs:
        if label := traced_label(output, is_known=output.name == known):
            labels.setdefault(label.decision, label)
    return list(labels.values())


def traced_label(output: ir.Value, is_known: bool = False) -> LabelOutput | None:
    renaming: list[ir.Node] = []
    value = output
    while (node := value.producer()) and node.op_type in _RENAMING:
        source = node.inputs[0] if node.op_type in _RESHAPING else _only_variable(node)
        picks_a_column = node.op_type in _LOOKUPS and source is node.inputs[0]
        if source is None or picks_a_column:
            break
        renaming.insert(0, node)
        value = source
    if node is None or node.op_type == "Constant":
        return None
    label = LabelOutput(output, value, tuple(renaming))
    is_discrete = output.dtype is not None and not output.dtype.is_floating_point()
    is_named = bool(_LABEL_NAME.search(output.name or ""))
    if node.op_type in _COMPARISONS and label.evidence is not None:
        is_label = is_discrete or is_named
    elif label.evidence is not None:
        is_label = value.index() == (1 if node.op_type == "TopK" else 0)
    else:  # by a rule of the model's own, such as abstaining when unsure
        label, is_label = label.by_its_output(), is_discrete and is_named
    return label if is_known or (is_label and _is_one_for_each_row(label)) else None


def gives_several_labels(model: ir.Model) -> bool:
    """Whether it outputs a yes or no for each class, or a class for each of several targets."""
    outputs = list(model.graph.outputs)
    for output in outputs:
        node = lineage.source_of(output, _RESHAPING | {"Cast", "Clip"}).producer()
        if node is None or output.dtype is None or output.dtype.is_floating_point():
            continue
        if node.op_type == "Concat" and classical.is_classical(model) and _is_wide(output):
            return "label" in (output.name or "")
        if node.op_type in _COMPARISONS and (compared := _only_variable(node)):
            # The label's own width may be declared wrongly, as skl2onnx does for a perceptron.
            alike = [value for value in outputs if lineage.uncast(value) is compared]
            if any(map(_is_wide, [output, *alike])):
                return True
    return False


def label_of_classifier(scores: ir.Value) -> LabelOutput | None:
    """An ai.onnx.ml classifier makes its label even when the model does not output it."""
    node = lineage.source_of(scores, {"Identity", "Cast", "Normalizer", *_LOOKUPS}).producer()
    if node is None or node.op_type not in classical.CLASSIFIERS:
        return None
    return LabelOutput(node.outputs[0], node.outputs[0], ())


def _is_one_for_each_row(label: LabelOutput) -> bool:
    """Not a list of the best few classes, or a yes or no for each of several."""
    if label.decider.op_type in ("ArgMax", "ArgMin", *classical.CLASSIFIERS):
        return True
    shape = label.output.shape
    if shape is None:
        return label.decider.op_type != "TopK"
    if label.decider.op_type == "TopK":
        return len(shape) == 1 or shape[-1] == 1
    return len(shape) > 2 or (len(shape) > 0 and shape[1:] in ((), (1,)))


def _is_wide(value: ir.Value) -> bool:
    shape = value.shape
    return shape is not None and len(shape) == 2 and isinstance(shape[1], int) and shape[1] > 1


def _constant(value: ir.Value | None) -> NDArray[Any] | None:
    if (array := lineage.constant_of(value)) is None:
        return None
    array = array.ravel()
    return np.array(classical.decoded(array.tolist())) if array.dtype.kind in "OS" else array


def _only_variable(node: ir.Node) -> ir.Value | None:
    variables = [v for v in node.inputs if v is not None and not lineage.is_constant(v)]
    return variables[0] if len(variables) == 1 else None


def _renamed(node: ir.Node, ids: NDArray[Any]) -> NDArray[Any] | None:
    op, first = node.op_type, _constant(node.inputs[0])
    if op in _RESHAPING or (op == "Concat" and len(node.inputs) == 1):
        return ids
    if op == "Cast":
        to = ir.DataType(node.attributes["to"].as_int())
        return ids.astype(str if to == ir.DataType.STRING else to.numpy())
    if op == "Not":
        return ids == 0
    if op in _ENCODERS:
        table = _encoder_table(node, from_text=ids.dtype.kind == "U")
        known = all(i in table for i in ids.tolist())
        return np.array([table[i] for i in ids.tolist()]) if known else None
    if op in _LOOKUPS:
        return first[ids.astype(int)] if first is not None and ids.max() < first.size else None
    operands = [ids if (c := _constant(value)) is None else c for value in node.inputs]
    if op == "Concat" or any(o is not ids and o.size != 1 for o in operands):
        return None
    return np.where(*operands) if op == "Where" else _ARITHMETIC[op](*operands)


def _encoder_table(node: ir.Node, from_text: bool) -> dict[Any, Any]:
    lists = {}
    for name, attribute in node.attributes.items():
        items = attribute.value.numpy().tolist() if name.endswith("_tensor") else attribute.value
        if not name.startswith("default"):
            lists[name if name.startswith("cats") else name.split("_")[0]] = classical.decoded(
                items
            )
    if "keys" in lists:
        return dict(zip(lists["keys"], lists["values"], strict=False))
    # Version 1 of LabelEncoder, and CategoryMapper, map whichever way their input asks for.
    texts = lists.get("classes") or lists.get("cats_strings", [])
    numbers = lists.get("cats_int64s") or list(range(len(texts)))
    return dict(zip(*((texts, numbers) if from_text else (numbers, texts)), strict=False))
