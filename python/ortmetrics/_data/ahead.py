"""Works ahead of a consumer on other threads, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_THREADS = 16


def cores() -> int:
    return len(os.sched_getaffinity(0))


def mapped_ahead(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """As `map`, on all cores. An error, of `items` too, comes only when its turn does."""
    threads = min(cores(), _MOST_THREADS)
    pool = ThreadPoolExecutor(threads, "ortmetrics")
    try:
        for future in read_ahead((pool.submit(work, item) for item in items), threads + 1):
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[_Item], depth: int) -> Iterator[_Item]:
    """The same items, which one other thread keeps up to `depth` ahead. None may be None."""
    pool = ThreadPoolExecutor(1, "ortmetrics")
    pending: deque[Future[_Item | None]] = deque()
    try:
        while True:
            while len(pending) <= depth:
                pending.append(pool.submit(next, items, None))
            if (item := pending.popleft().result()) is None:
                return
            yield item
    finally:
        pool.shutdown(cancel_futures=True)


def started_ahead(
    items: Iterable[_Item], cost: Callable[[_Item], float], most: float
) -> Iterator[_Item]:
    """For items whose work starts as they are taken. Those ahead cost just over `most` in all.

    They are taken on the caller's thread, as a user's own source may need.
    """
    pending: deque[tuple[_Item, float]] = deque()
    total = 0.0
    for item in items:
        pending.append((item, cost(item)))
        total += pending[-1][1]
        while total > most:
            oldest, spent = pending.popleft()
            total -= spent
            yield oldest
    yield from (item for item, _ in pending)
