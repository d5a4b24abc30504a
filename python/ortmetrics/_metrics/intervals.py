"""95% intervals for a mean over rows, where the independent unit is the sample.

A sample may be one row, or many that are correlated: a window's tokens, an image's pixels.
"""

import math

from scipy import special

from ortmetrics._metrics.sums import Sums

_LEVEL = 0.975
Interval = tuple[float, float]


def mean_interval(sums: Sums, term: str) -> Interval | None:
    """Student's t, with the cluster-robust variance of a ratio of sums."""
    samples = float(sums["samples"])
    if samples < 2 or not math.isfinite(variance := _variance(sums, term)):
        return None
    margin = special.stdtrit(samples - 1, _LEVEL) * math.sqrt(variance * samples / (samples - 1))
    mean = sums[term] / sums["rows"]
    return float(mean - margin), float(mean + margin)


def share_interval(sums: Sums, term: str) -> Interval | None:
    """Wilson's, on the number of independent rows that would give the same variance."""
    rows, samples = float(sums["rows"]), float(sums["samples"])
    if rows == 0:
        return None
    share = min(float(sums[term]) / rows, 1.0)
    z, count = float(special.ndtri(_LEVEL)), rows
    if not sums["rows^2"] == rows == samples:
        if samples < 2:
            return None
        z = float(special.stdtrit(samples - 1, _LEVEL))
        count = rows**2 / sums["rows^2"]  # as if each sample's rows were all alike
        if (variance := _variance(sums, term) * samples / (samples - 1)) > 0 and 0 < share < 1:
            count = min(share * (1 - share) / variance, sums.get("unweighted_rows", rows))
    centre = (share + z**2 / (2 * count)) / (1 + z**2 / count)
    margin = (
        z * math.sqrt(share * (1 - share) / count + (z / (2 * count)) ** 2) / (1 + z**2 / count)
    )
    return float(max(min(centre - margin, share), 0)), float(min(max(centre + margin, share), 1))


def mcnemar(lost: int, gained: int) -> float:
    """The exact two-sided p-value that flips are as likely one way as the other."""
    return (
        min(1.0, 2 * float(special.betainc(max(lost, gained), min(lost, gained) + 1, 0.5)))
        if lost + gained
        else 1.0
    )


def _variance(sums: Sums, term: str) -> float:
    rows, total = float(sums["rows"]), float(sums[term])
    mean = total / rows
    squares = float(sums[f"{term}^2"]) - 2 * mean * float(sums[f"{term}*rows"])
    residual = squares + mean * mean * float(sums["rows^2"])
    return max(residual, 0.0) / rows**2 if math.isfinite(residual) else math.nan
