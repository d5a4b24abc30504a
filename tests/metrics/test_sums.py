"""Each sum has one stored name, and those names are released."""

import json
from pathlib import Path

import pytest

from ortmetrics._metrics.sums import HITS, Moment, Unit, sum_named

FORMAT_1 = Path(__file__).parents[1] / "results" / "format_1"


@pytest.mark.parametrize("file", ["report.json", "comparison.json"])
def test_released_names_come_back_unchanged(file):
    names = list(json.loads((FORMAT_1 / file).read_text())["sums"])
    assert names and [str(sum_named(name)) for name in names] == names


def test_a_name_says_what_was_summed():
    key = sum_named("change:hits@5*rows")
    assert key == HITS.at(5).change.with_moment(Moment.TIMES_ROWS)
    assert (key.k, key.unit) == (5, Unit.REAL)


@pytest.mark.parametrize("name", ["", "hit@1", "hits@", "hits@-1", "rows^3", "reference/rows"])
def test_other_names_are_refused(name):
    with pytest.raises(ValueError, match="no sum is called"):
        sum_named(name)
