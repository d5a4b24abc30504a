"""Runs one op in a real session, and checks it against the NumPy reference."""

import ctypes
import functools
import os

import ml_dtypes
import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper
from onnx.reference import ReferenceEvaluator

import ortmetrics as om

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
SCORE_TYPES = [np.dtype(t) for t in ("f4", "f2", BFLOAT16, "f8", "i1", "u1")]
VALUE_TYPES = [np.dtype(t) for t in ("f4", "f2", BFLOAT16, "f8", "i4", "i8")]
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}

F, I, B = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL  # noqa: E741
OUTPUT_TYPES = {
    "Accuracy": [F, I, I, I, I],
    "AccuracyFromIndices": [F, I, I],
    "ClassificationError": [F],
    "Divergence": [F, B],
    "InTopK": [B],
    "LabelStats": [I, I, I, F, F, I],
}


def onnx_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def op_model(op, dtypes, outputs=None, opset=18, **attributes):
    """A node named 'under_test'. `outputs` lists the positions to keep."""
    inputs = [
        helper.make_tensor_value_info(f"in{i}", onnx_type(t), None) for i, t in enumerate(dtypes)
    ]
    types = OUTPUT_TYPES.get(op) or [onnx_type(dtypes[1])]
    kept = range(len(types)) if outputs is None else outputs
    names = [f"out{i}" if i in kept else "" for i in range(max(kept) + 1)]
    node = helper.make_node(
        op, [i.name for i in inputs], names, "under_test", domain=om.ops.DOMAIN, **attributes
    )
    declared = [helper.make_tensor_value_info(f"out{i}", types[i], None) for i in kept]
    graph = helper.make_graph([node], "test", inputs, declared)
    opsets = [helper.make_opsetid("", opset), om.ops.OPSET]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


def open_session(model, device, threads=2, **provider_options):
    options = om.session_options()
    options.log_severity_level = 4
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if device == "cuda":
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    providers = [(PROVIDERS[device], provider_options)]
    session = ort.InferenceSession(model.SerializeToString(), options, providers)
    session.disable_fallback()
    assert session.get_providers()[0] == PROVIDERS[device]
    return session


@functools.lru_cache(maxsize=16)
def _cached_session(model_bytes, device, _simd):
    if device != "portable":
        return open_session(onnx.load_from_string(model_bytes), device)
    options = ort.SessionOptions()
    options.log_severity_level = 4
    model = om.ops.with_functions(onnx.load_from_string(model_bytes))
    return ort.InferenceSession(model.SerializeToString(), options, [PROVIDERS["cpu"]])


def run_op(op, inputs, device, outputs=None, opset=18, **attributes):
    """`device` may also be "portable" (no library) or "onnx.reference"."""
    arrays = [np.asarray(array) for array in inputs]
    model = op_model(op, [array.dtype for array in arrays], outputs, opset, **attributes)
    if device == "onnx.reference":
        feeds = {f"in{i}": array for i, array in enumerate(arrays)}
        with np.errstate(all="ignore"):
            return ReferenceEvaluator(om.ops.with_functions(model)).run(None, feeds)
    session = _cached_session(model.SerializeToString(), device, os.getenv("ORTMETRICS_SIMD"))
    return run_session(session, arrays)


def run_session(session, arrays):
    if all(array.dtype != BFLOAT16 for array in arrays):
        return session.run(None, {f"in{i}": array for i, array in enumerate(arrays)})
    # NumPy cannot pass bfloat16 to ONNX Runtime, so it travels by address.
    binding = session.io_binding()
    arrays = [np.require(array, requirements="C") for array in arrays]
    for i, array in enumerate(arrays):
        binding.bind_input(
            f"in{i}", "cpu", 0, onnx_type(array.dtype), array.shape, array.ctypes.data
        )
    for output in session.get_outputs():
        binding.bind_output(output.name)
    session.run_with_iobinding(binding)
    return [_to_numpy(value) for value in binding.get_outputs()]


def _to_numpy(value):
    if value.data_type() != "tensor(bfloat16)":
        return value.numpy().copy()
    array = np.empty(value.shape(), BFLOAT16)
    if array.size:
        ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array


def assert_same(actual, expected, rtol=2e-5, atol=2e-6):
    assert len(actual) == len(expected)
    for position, (got, want) in enumerate(zip(actual, expected, strict=True)):
        got, want = np.asarray(got), np.asarray(want)
        assert (got.dtype, got.shape) == (want.dtype, want.shape), f"output {position}"
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want, err_msg=f"output {position}")
        else:
            got, want = got.astype("f8"), want.astype("f8")
            np.testing.assert_allclose(got, want, rtol, atol, err_msg=f"output {position}")


def expected_stats(scores, labels, kind="logits", **options):
    stats = om.reference.label_stats(scores, labels, kind=kind, **options)
    return [*stats, om.reference.scores_above(scores, labels, **options)]


def expected_accuracy(scores, labels, top_k=1, **options):
    rank, ties, *_, above = expected_stats(scores, labels, **options)
    ks = np.asarray(top_k)[..., None]
    above, ties = above.ravel(), ties.ravel()
    tied = ((above >= 0) & (above < ks) & (above + ties >= ks)).sum(-1)
    return [*om.reference.accuracy(scores, labels, top_k, **options), tied, (rank == -2).sum()]


def check_scan_ops(scores, labels, device, axis=-1, k=3, other=None, opset=18):
    """Every op that scans rows, on one input."""
    run = functools.partial(run_op, device=device, opset=opset, axis=axis)
    inputs = [scores, labels]
    counts = expected_accuracy(scores, labels, [1, k], axis=axis)
    assert_same(run("Accuracy", inputs, top_k=[1, k]), counts)
    assert_same(run("Accuracy", inputs, outputs=[0, 1, 2], top_k=[1, k]), counts[:3])  # exits early
    assert_same(
        run("ClassificationError", inputs, top_k=k),
        [om.reference.classification_error(scores, labels, k, axis)],
    )
    assert_same(run("InTopK", inputs, k=k), [om.reference.in_top_k(scores, labels, k, axis)])
    assert_same(run("LabelStats", inputs), expected_stats(scores, labels, axis=axis))
    if other is not None:
        expected = om.reference.divergence(scores, other, axis)
        assert_same(run("Divergence", [scores, other]), expected, rtol=1e-4, atol=2e-5)


def tricky_scores(rng, shape, dtype, axis=-1):
    """Scores on a coarse grid, so ties abound, with labels near the top and a few special rows."""
    dtype = np.dtype(dtype)
    rows = (*shape[:axis], *shape[axis:][1:])
    classes = shape[axis]
    levels = rng.choice([3, 40, 250])
    scores = rng.integers(levels, size=(*rows, classes)).astype("f4")
    if dtype != np.uint8:
        scores -= levels // 2
    labels = rng.integers(classes, size=rows)
    lifted = scores.max(-1) + rng.integers(-1, 2, size=rows) * (levels > 3)
    own = np.take_along_axis(scores, labels[..., None], -1)[..., 0]
    np.put_along_axis(
        scores, labels[..., None], np.where(rng.random(rows) < 0.7, lifted, own)[..., None], -1
    )
    if dtype.kind not in "iu":
        scores /= 8
        flat = scores.reshape(-1, classes)
        for row in np.flatnonzero(rng.random(len(flat)) < 0.2):
            column = rng.choice([0, classes - 1, rng.integers(classes)])
            flat[row, column] = rng.choice([np.nan, np.inf, -np.inf, -0.0])
    labels = np.where(rng.random(rows) < 0.1, -100, labels)
    return np.ascontiguousarray(np.moveaxis(scores, -1, axis)).astype(dtype), labels
