"""A batch that does not fit the device's memory is run in parts."""

import numpy as np
import pytest
from pyarrow import parquet

import ortmetrics as om
from ortmetrics._runtime.runner import OutOfMemory, Runner
from support.models import ALL_METRICS, counts, labelled, language_model, parse, passthrough

DATA = labelled(200) | {"site": np.arange(200) // 30, "w": np.arange(200) % 3}


@pytest.fixture
def tight(monkeypatch):
    """Call it with the most samples that fit. It returns the sizes that were tried."""

    def limit(most):
        tried, run = [], Runner.run

        def limited(runner, feeds, **options):
            tried.append(next(iter(feeds.values())).shape[0])
            if tried[-1] > most:
                raise OutOfMemory("Failed to allocate memory")
            return run(runner, feeds, **options)

        monkeypatch.setattr(Runner, "run", limited)
        return tried

    return limit


def test_the_parts_give_the_whole(tight, tmp_path):
    def results():
        options = {"group_by": "site", "weights": "w", "per_sample": tmp_path / "rows.parquet"}
        report = om.evaluate(passthrough("N, 5"), [DATA, DATA], ["top1", "f1"], **options)
        return report, parquet.read_table(tmp_path / "rows.parquet")

    whole, rows = results()
    tried = tight(60)
    parts, same_rows = results()
    assert parts.to_dict()["groups"] == whole.to_dict()["groups"] and same_rows == rows
    assert tried == [200, 100, *[50] * 8] and "were run in parts" in str(parts)
    assert om.validate(passthrough("N, 5"), DATA, ALL_METRICS).samples == 200


def test_a_decoder_with_a_cache(tight):
    head = "cached = Shape <start = 1, end = 2> (past_0) rows = Concat <axis = 0> (cached, rest) scores = MatMul(hidden, w) logits = Reshape(scores, rows)"
    model = language_model(head, ", float[2, B, 3, P, 4] past_0", rest=np.int64([-1, 300]))
    ids = np.arange(200) % 50
    whole = om.evaluate(model, ids, "top1", window=10)
    tight(3)
    assert counts(om.evaluate(model, ids, "top1", window=10)) == counts(whole)


@pytest.mark.parametrize(("most", "options"), [(0, {}), (60, {"batch_size": 100})])
def test_one_sample_or_a_given_size_is_an_error(tight, most, options):
    tight(most)
    with pytest.raises(om.ModelError, match="Failed to allocate"):
        om.evaluate(passthrough(), DATA, "top1", **options)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_a_real_limit(device):
    text = """g (float[N, 5] x) => (float[N, 5] logits) {
        column = Unsqueeze(x, last)
        wide = Expand(column, shape)
        logits = ReduceMax <keepdims = 0> (wide, last)
    }"""
    model = parse(text, last=np.int64([2]), shape=np.int64([1, 1, 100_000]))  # 2 MB a sample
    options = {"device": device, "provider_options": {"gpu_mem_limit": 100 << 20}}
    report = om.evaluate(model, DATA, "top1", **options)
    assert counts(report) == counts(om.evaluate(passthrough(), DATA, "top1")) and "in parts" in str(
        report
    )
