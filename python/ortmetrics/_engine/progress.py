"""The progress bar, on standard error and only when that is a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator

Show = Callable[[float | None, int, str], None]  # the share done, the samples, the running value


@contextlib.contextmanager
def progress_bar(wanted: bool) -> Iterator[Show | None]:
    if not (wanted and sys.stderr and sys.stderr.isatty()):
        yield None
        return
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        Progress,
        TaskProgressColumn,
        TextColumn,
        TimeRemainingColumn,
    )

    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}"),
    )
    bar = Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
    task = bar.add_task("", total=None)

    def show(share: float | None, samples: int, value: str) -> None:
        bar.update(
            task,
            total=None if share is None else 1,
            completed=min(share or 0, 0.999),
            description=f"{samples:,} samples  {value}",
        )

    bar.start()
    try:
        yield show
    finally:
        with contextlib.suppress(OSError):  # after a hangup, the result must still be saved
            bar.stop()
