"""The progress bar, on standard error and only when that is a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator

Show = Callable[[float | None, int, str], None]  # the share done, the samples, the running value


@contextlib.contextmanager
def progress_bar(wanted: bool) -> Iterator[Show | None]:
    if not wanted or not sys.stderr.isatty():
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
    with Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as bar:
        task = bar.add_task("", total=None)

        def show(share: float | None, samples: int, value: str) -> None:
            total = None if share is None else 1
            bar.update(
                task,
                total=total,
                completed=min(share or 0, 0.999),
                description=f"{samples:,} samples  {value}",
            )

        yield show
