"""Groups: their own sample counts, and their cost when there are many."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import ortmetrics as om
from ortmetrics._engine.accumulator import Accumulator
from ortmetrics._engine.blocks import SHARED, Block, Slot
from ortmetrics._metrics.groups import MAX_GROUPS
from ortmetrics._metrics.sums import ROWS, SUPPORT, TRUE_POSITIVES
from support.models import labelled, passthrough

BLOCKS = [
    Block([Slot(SHARED, key) for key in keys], by_group=True)
    for keys in ([ROWS], [SUPPORT, TRUE_POSITIVES])
]


def test_groups_that_arrive_in_any_order_add_up():
    accumulator = Accumulator(BLOCKS)
    for names, groups in (("b", [0, 0]), ("abc", [0, 1, 2, 2]), ("ad", [1, 0, 1])):
        rows = np.bincount(groups).astype(float)
        accumulator.add([rows, rows.repeat(3 * 2)], list(names), np.array(groups))
    found = accumulator.groups(SHARED)
    for name, samples in {"a": 2, "b": 3, "c": 2, "d": 2}.items():
        assert found.samples_of(name) == found[name][ROWS] == samples
        assert found[name][SUPPORT].tolist() == [samples] * 3
    assert list(found) == [*"abcd"]


@pytest.mark.parametrize("batch", ["N", 16])
def test_a_group_reports_its_own_samples(batch):
    """Ignored samples count, as they do in the whole. A frozen batch's padding does not."""
    model, data = passthrough(f"{batch}, 5"), labelled() | {"site": np.arange(200) // 70}
    data["labels"][:5] = -100
    report = om.evaluate(model, data, "top1", group_by="site")
    comparison = om.compare(model, model, data, "top1", group_by="site")
    for result in (report, comparison):
        merged = type(result).from_dict(result.to_dict()) + result
        sides = [getattr(group, "candidate", group) for group in merged.groups.values()]
        assert [side.run.samples for side in sides] == [140, 140, 120]
    assert "70 samples" in str(report.groups["0"]) and report.groups["0"]["top1"].total == 65


def test_format_1_groups_get_their_samples_from_their_sums():
    report = om.Report.load(Path(__file__).parent / "format_1" / "report.json")
    assert [group.run.samples for group in report.groups.values()] == [270, 270]


def test_too_many_groups_are_refused_before_the_batch_runs():
    Accumulator(BLOCKS).admit(list(map(str, range(50))), 1_000_000)
    with pytest.raises(om.DataError, match="512 groups of 1,000,000 classes"):
        Accumulator(BLOCKS).admit(list(map(str, range(512))), 1_000_000)
    Accumulator(BLOCKS[:1]).admit(list(map(str, range(512))), 1_000_000)
    with pytest.raises(om.DataError, match="too many groups"):
        Accumulator(BLOCKS[:1]).admit(list(map(str, range(MAX_GROUPS + 1))), None)


def test_many_groups_are_not_all_built_at_once(tmp_path):
    data = labelled(3000) | {"user": np.arange(3000)}
    report = om.evaluate(passthrough(), data, "top1", group_by="user")
    str(report)  # its imports take memory
    tracemalloc.start()
    assert "the first 100 of 3,000" in str(report)
    report.save(tmp_path / "report.json")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6
    assert json.loads((tmp_path / "report.json").read_text()) == report.to_dict()
