"""SumRows must give what NumPy gives for the expressions that it takes the place of."""

import numpy as np
import onnx_ir as ir
import pytest

from ortmetrics._graph import editing
from ortmetrics._graph.builder import Builder
from ortmetrics._ops.refusals import OutOfRange, refusal_in
from ortmetrics._ops.sum_rows import EACH_SAMPLE, Table, sum_rows
from ortmetrics._runtime.library import build_info
from support.op_runner import op_model, open_session

SHAPES = [(0,), (1,), (7,), (129,), (20_001,), (1, 1), (3, 1), (1, 300), (70, 3), (3, 41, 111)]


@pytest.fixture(params=build_info()["simd_supported"].split())
def simd(request, monkeypatch):
    monkeypatch.setenv("ORTMETRICS_SIMD", request.param)


def arrays(shape):
    rng = np.random.default_rng(0)
    return {
        "rank": rng.integers(-2, 9, shape),
        "label": np.sort(rng.integers(5, size=shape, dtype="i4")),
        "loss": rng.standard_normal(shape).astype("f4"),
        "half": rng.standard_normal(shape).astype("f2"),
        "flag": rng.random(shape) < 0.5,
        "weight": rng.random((shape[0], *[1] * (len(shape) - 1))),
    }


def columns(xp, rank, label, loss, half, flag, weight):
    real, usable = loss.astype(np.float64), rank > -1
    found = [
        usable & (rank < 3),
        ~(rank == label.astype(np.int64)),
        flag & (loss > 0.5),
        half < 0,
        abs(real) * weight,
        (real * 3).astype(np.int64) - rank,
        xp.where(usable, 1 / xp.log(rank.astype(np.float64) + 2), 0),
        loss * loss,  # which rounds to float32, so its node must stay
    ]
    return [column.astype(np.float64) for column in found]


def run(tables_of, feeds, threads=2):
    """Also returns the ops that the graph is left with."""
    b = Builder(18, "ours/")
    inputs = {n: b.input(n, ir.DataType.from_numpy(a.dtype), None) for n, a in feeds.items()}
    model = ir.Model(ir.Graph([], [], nodes=[], opset_imports={"": 18}), ir_version=9)
    editing.extend(model, b, list(inputs.values()), sum_rows(b, tables_of(b, inputs)))
    session = open_session(ir.to_proto(model), "cpu", threads)
    return session.run(None, feeds), {node.op_type for node in model.graph}


def three_tables(b, inputs):
    values = columns(b, **inputs)
    return [
        Table(values),
        Table(values, entries=EACH_SAMPLE),
        Table(values[1:], inputs["label"], 6),
    ]


@pytest.mark.parametrize("shape", SHAPES)
@np.errstate(all="ignore")
def test_against_numpy(simd, shape):
    feeds = arrays(shape)
    values = np.stack(columns(np, **feeds), -1)
    by_label = np.zeros((6, 7))
    np.add.at(by_label, feeds["label"], values[..., 1:])
    by_sample = values.sum(tuple(range(1, len(shape))))
    found, ops = run(three_tables, feeds)
    for got, wanted in zip(found, [by_sample.sum(0)[None], by_sample, by_label], strict=True):
        np.testing.assert_allclose(got, wanted, 1e-12, 1e-12, strict=True)
    assert ops == {"SumRows", "Constant", "Cast", "Mul"}


def test_the_bits_do_not_depend_on_the_threads():
    one, three = (run(three_tables, arrays((3, 41, 999)), threads)[0] for threads in (1, 3))
    assert [table.tobytes() for table in one] == [table.tobytes() for table in three]


@pytest.mark.parametrize("stray", [-1, 5, 1e300, np.inf, np.nan])
def test_the_first_row_outside_its_table_is_named(simd, stray):
    index = np.zeros(10_000)
    index[[4500, 9000]] = stray
    with pytest.raises(Exception) as failure:
        run(lambda _, inputs: [Table([inputs["index"]], inputs["index"], 5)], {"index": index})
    refusal = refusal_in(str(failure.value))
    assert isinstance(refusal, OutOfRange) and (refusal.row, refusal.end) == (4500, 5)


def test_inputs_of_other_rows_are_refused():
    feeds = {"a": np.ones((2, 3)), "b": np.ones(3)}
    with pytest.raises(Exception, match=r"values has shape \[3\], but rows of shape \[2, 3\]"):
        run(lambda _, inputs: [Table([inputs["a"] * inputs["b"]])], feeds)


@pytest.mark.parametrize(
    ("steps", "tables", "problem"),
    [
        ("Input 0\nAdd 0 1", "0 1", "'Add 0 1' refers to nothing"),
        ("Input 0\nAdd 0", "0 1", "'Add 0' is not a step"),
        ("Input 0\nAbs x", "0 1", "not a list of integers"),
        ("Input 0", "0 -1", "'0 -1' refers to nothing"),
        ("Input 0", "0", "is not a table"),
        ("Input 1", "0 0", "'Input' refers to nothing"),
        ("Input 0", "0 0\n0 0", "for 2 tables"),
    ],
)
def test_steps_that_make_no_sense_are_refused(steps, tables, problem):
    model = op_model("SumRows", ["i8", "f8"], steps=steps, tables=tables)
    with pytest.raises(Exception, match=problem):
        open_session(model, "cpu").run(None, {"in0": np.array([1]), "in1": np.zeros(3)})
