"""The result of a validation."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Validation:
    """What was checked. A mismatch raises instead."""

    metrics: list[str]
    provider: str
    batches: int
    samples: int
    ok: bool = True

    def __str__(self) -> str:
        return (
            f"{', '.join(self.metrics)}: the graph on {self.provider} agrees with NumPy on "
            f"{self.samples:,} samples in {self.batches:,} batches"
        )
