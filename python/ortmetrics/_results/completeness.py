"""Raises ValueError unless a result has every sum that its metrics need, in the right shape."""

from collections.abc import Iterable

import numpy as np

from ortmetrics._errors import listing
from ortmetrics._metrics.definitions import metric_named
from ortmetrics._metrics.sums import (
    AGREE,
    GAINED,
    LOST,
    ROWS,
    SAMPLES,
    SUPPORT,
    UNWEIGHTED_ROWS,
    Moment,
    Sum,
    Sums,
)
from ortmetrics._results.scorecard import Scorecard


def check_scorecard(card: Scorecard) -> None:
    needed = [UNWEIGHTED_ROWS] if card.settings.get("weights") else []
    for metric in map(metric_named, card.metrics):
        needed += [key for key in metric.sums if key.by or key == metric.mean_of]
    _check(card.sums, needed)


def check_pair_sums(sums: Sums, metrics: Iterable[str], has_agreement: bool) -> None:
    needed = [AGREE] if has_agreement else []
    for metric in map(metric_named, metrics):
        needed += [metric.mean_of.change] if metric.mean_of else []
        needed += [LOST.at(metric.k), GAINED.at(metric.k)] if metric.k else []
    _check(sums, needed)


def _check(sums: Sums, needed: list[Sum]) -> None:
    with_moments = [key for key in sums if key.moment != Moment.PLAIN]
    classes = max(np.size(sums.get(SUPPORT, 0)), 1)
    shapes: dict[Sum, tuple[int, ...]] = {SAMPLES: ()}
    for key in (ROWS, *needed, *with_moments):
        if key.by:
            shapes[key] = key.by.shape(classes)
        else:
            shapes |= {key.with_moment(moment): () for moment in Moment}
    if missing := shapes.keys() - sums.keys():
        raise ValueError(f"it lacks the sum {listing(sorted(map(str, missing)))}")
    if misshapen := [str(key) for key, shape in shapes.items() if np.shape(sums[key]) != shape]:
        raise ValueError(f"the sum {listing(misshapen)} has the wrong shape")
