"""95% intervals for a mean over rows, where the independent unit is the sample.

A sample may be one row, or many that are correlated: a window's tokens, an image's pixels.
"""

import math

import scipy  # it loads each of its parts on first use

from ortmetrics._metrics.sums import ROWS, SAMPLES, UNWEIGHTED_ROWS, Moment, Sum, Sums

_LEVEL = 0.975
_ROWS_SQUARED = ROWS.with_moment(Moment.SQUARED)
Interval = tuple[float, float]


def mean_interval(sums: Sums, key: Sum) -> Interval | None:
    """Student's t, with the cluster-robust variance of a ratio of sums."""
    samples = float(sums[SAMPLES])
    if samples < 2 or not math.isfinite(variance := _variance(sums, key)):
        return None
    margin = scipy.special.stdtrit(samples - 1, _LEVEL) * math.sqrt(
        variance * samples / (samples - 1)
    )
    mean = sums[key] / sums[ROWS]
    return float(mean - margin), float(mean + margin)


def share_interval(sums: Sums, key: Sum) -> Interval | None:
    """Wilson's, on the number of independent rows that would give the same variance."""
    rows, samples = float(sums[ROWS]), float(sums[SAMPLES])
    if rows == 0:
        return None
    share = min(float(sums[key]) / rows, 1.0)
    z, count = float(scipy.special.ndtri(_LEVEL)), rows
    if not sums[_ROWS_SQUARED] == rows == samples:
        if samples < 2:
            return None
        z = float(scipy.special.stdtrit(samples - 1, _LEVEL))
        count = rows**2 / sums[_ROWS_SQUARED]  # as if each sample's rows were all alike
        if (variance := _variance(sums, key) * samples / (samples - 1)) > 0 and 0 < share < 1:
            count = min(share * (1 - share) / variance, sums.get(UNWEIGHTED_ROWS, rows))
    centre = (share + z**2 / (2 * count)) / (1 + z**2 / count)
    margin = (
        z * math.sqrt(share * (1 - share) / count + (z / (2 * count)) ** 2) / (1 + z**2 / count)
    )
    return float(max(min(centre - margin, share), 0)), float(min(max(centre + margin, share), 1))


def mcnemar(lost: int, gained: int) -> float:
    """The exact two-sided p-value that flips are as likely one way as the other."""
    return (
        min(1.0, 2 * float(scipy.special.betainc(max(lost, gained), min(lost, gained) + 1, 0.5)))
        if lost + gained
        else 1.0
    )


def _variance(sums: Sums, key: Sum) -> float:
    rows, total = float(sums[ROWS]), float(sums[key])
    mean = total / rows
    squares = float(sums[key.with_moment(Moment.SQUARED)])
    products = float(sums[key.with_moment(Moment.TIMES_ROWS)])
    residual = squares - 2 * mean * products + mean * mean * float(sums[_ROWS_SQUARED])
    return max(residual, 0.0) / rows**2 if math.isfinite(residual) else math.nan
