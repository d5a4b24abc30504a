"""What a report states of its run."""

import dataclasses
from typing import Any

from ortmetrics._read_files import ReadFiles


@dataclasses.dataclass(frozen=True)
class Run:
    """What was scored, where and how."""

    model: str | None
    checksum: str
    fingerprint: str | None  # None in a report that was first saved in format 1
    provider: str
    settings: dict[str, Any]
    class_names: list[str] | None
    samples: int
    partial: bool
    notes: list[str]
    reads: ReadFiles = dataclasses.field(default_factory=ReadFiles, compare=False, repr=False)
