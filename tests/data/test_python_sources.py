import numpy as np
import pyarrow as pa
import pytest

import ortmetrics as om
from support.models import counts, labelled, linear, parse, passthrough

DATA = labelled()
X, Y = DATA.values()
EXPECTED = (int((X.argmax(1) == Y).sum()), 200)
STEPS = range(0, 200, 64)


def refilled():
    x, y = np.empty((50, 5), "f4"), np.empty(50, "i8")
    for start in range(0, 200, 50):
        x[:], y[:] = X[start : start + 50], Y[start : start + 50]
        yield x, y


FORMS = {
    "mapping": lambda: DATA,
    "lists": lambda: {"x": X.tolist(), "Label": Y.tolist()},
    "another name": lambda: {"features": X.astype("f8"), "labels": Y.astype("f4")},
    "pair": lambda: (X, Y),
    "mappings": lambda: [{"x": X[i : i + 64], "labels": Y[i : i + 64]} for i in STEPS],
    "pairs": lambda: (({"x": X[i : i + 64]}, Y[i : i + 64]) for i in STEPS),
    "with an empty batch": lambda: [(X[:0], Y[:0]), (X, Y)],
    "single samples": lambda: ({"x": x, "label": y} for x, y in zip(X, Y, strict=True)),
    "refilled buffers": refilled,
    "arrow": lambda: pa.table({"x": X.tolist(), "label": Y}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("dims", "batch_size"), [("N, 5", None), ("N, 5", 7), ("16, 5", None)])
def test_forms(form, dims, batch_size):
    assert (
        counts(om.evaluate(passthrough(dims), FORMS[form](), "top1", batch_size=batch_size))
        == EXPECTED
    )


def test_a_limit_reads_no_further():
    def endless():
        while True:
            yield X, Y

    assert om.evaluate(passthrough(), endless(), "top1", limit=450)["top1"].total == 450


def test_ctrl_c_carries_the_partial_report():
    def interrupted():
        yield X, Y
        yield X, Y
        raise KeyboardInterrupt

    with pytest.raises(om.Interrupted) as caught:
        om.evaluate(passthrough(), interrupted(), "top1")
    report = caught.value.result
    assert report.partial and counts(report) == (2 * EXPECTED[0], 400) and "PARTIAL" in str(report)


@pytest.mark.parametrize("dims", ["N, 5", "16, 5"])
def test_gpu_tensors(cuda, dims, monkeypatch):
    torch = pytest.importorskip("torch")
    x, y = torch.from_numpy(X).cuda(), torch.from_numpy(Y).cuda()
    if dims == "N, 5":
        monkeypatch.setattr(torch.Tensor, "cpu", lambda _: pytest.fail("copied to the host"))

    def late():  # still being written when it is handed over
        buffer = torch.zeros_like(x[:50])
        for start in range(0, 200, 50):
            torch.cuda._sleep(20_000_000)
            yield buffer.copy_(x[start : start + 50]), y[start : start + 50]

    for data in ({"x": x, "labels": y}, late()):
        assert (
            counts(om.evaluate(passthrough(dims), data, ["top1", "nll"], device=cuda)) == EXPECTED
        )


def test_an_encoder_is_never_given_a_made_up_mask():
    text = "g (int64[N, 2] input_ids, int64[N, 2] attention_mask) => (float[N, 2] logits) { m = Mul(input_ids, attention_mask) logits = Cast <to = 1> (m) }"
    with pytest.raises(om.DataError, match="no column for the input 'attention_mask'"):
        om.evaluate(parse(text), {"input_ids": [[1, 0]], "labels": [0]})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": X[:, :4]}, "no column 'label' or 'labels'.*its columns are 'x'"),
        ({"labels": Y}, "no column for the input 'x'"),
        ({"x": X, "labels": Y}, r"'x' has shape \[200, 5\], and the input 'x' takes \['N', 4\]"),
        ({"x": X[:9, :4], "labels": Y}, "same first dimension"),
        ({"x": X[:, :4], "labels": np.eye(5, dtype=int)[Y]}, r"labels have shape \[200, 5\]"),
        ({"x": X[:2, :4], "labels": [1, 0.5]}, "row 1: 'labels' is 0.5"),
        (
            {"x": X[:3, :4], "labels": [1, 2, 5]},
            r"row 2: label 5 is outside the valid range \[0, 5\).*label_offset",
        ),
        ({"x": X[:2, :4], "labels": ["cat", "dog"]}, "row 0: 'labels' is 'cat', which is no class"),
        ({"x": X[:0, :4], "labels": Y[:0]}, "empty"),
        ([], "empty"),
        (7, "not int"),
    ],
)
def test_mistakes(data, message):
    with pytest.raises(om.DataError, match=message):
        om.evaluate(linear(), data)


def test_a_device_that_cannot_be_had_is_an_error():
    for name in ("cuda:63", "quantum"):
        with pytest.raises(om.DeviceError, match=name):
            om.evaluate(passthrough(), DATA, device=name)
