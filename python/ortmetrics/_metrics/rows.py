"""Per-row quantities, derived from a task's facts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ortmetrics.reference import IGNORED_RANK

# A NumPy array or a graph tensor. `xp` is NumPy or the graph's builder, so each formula is written
# once and runs in both.
Array = Any

FACTS = ("rank", "ties", "prediction", "nll", "confidence", "above")


class Rows:
    def __init__(
        self, xp: Any, facts: Mapping[str, Array], status: str, labels: Array, classes: Any
    ) -> None:
        """The fact called `status` marks rows as the rank of LabelStats does."""
        self._status = status
        self.xp = xp
        self.facts = facts
        self.labels = labels  # as positions among the scores
        self.classes = classes

    @property
    def status(self) -> Array:
        return self.facts[self._status]

    @property
    def scored(self) -> Array:
        return ~(self.status == IGNORED_RANK)

    @property
    def usable(self) -> Array:
        """Scored, and free of NaN."""
        return self.status > IGNORED_RANK

    @property
    def label(self) -> Array:
        return self.xp.where(self.scored, self.labels, 0)

    @property
    def prediction(self) -> Array:
        return self.xp.where(self.usable, self.facts["prediction"], 0)

    @property
    def place(self) -> Array:
        """1 for the best score, and infinite for a row with no rank."""
        return self.xp.where(self.usable, self.real("rank") + 1, np.inf)

    def real(self, fact: str) -> Array:
        return self.facts[fact].astype(np.float64)

    def hit(self, k: int) -> Array:
        return self.usable & (self.facts["rank"] < k)

    @property
    def likeliest_is_right(self) -> Array:
        """By the probabilities alone, which a threshold or a label output does not change."""
        return self.usable & (self.facts.get("probability_rank", self.facts["rank"]) == 0)

    def tie_decided(self, k: int) -> Array:
        # Rows with no rank have no ties, and negative marks, so they fail the second test.
        above = self.facts["above"]
        return (above < k) & (above + self.facts["ties"] > k - 1)
