"""Between a source and its batches: images are decoded ahead, and texts are sorted by length."""

import contextlib
import itertools
from collections.abc import Generator, Sequence

from ortmetrics._data.ahead import started_ahead
from ortmetrics._data.batches import BatchMaker
from ortmetrics._data.description import Description
from ortmetrics._data.parcels import Parcel
from ortmetrics._data.stream import Stream
from ortmetrics._data.text.sorting import budget_for, sorted_by_length
from ortmetrics._data.text.tokens import padding_changes_results
from ortmetrics._runtime.arrays import is_on_gpu

_IMAGE_BYTES_AHEAD = 512 << 20  # enough to keep decoding while a session opens


def arranged(
    first: Parcel,
    maker: BatchMaker,
    stream: Stream,
    models: Sequence[Description],
    on_gpu: bool,
) -> Generator[Parcel]:
    """The parcels to make batches of. Closing it ends its threads and processes."""
    images = [pixels for reader in maker.readers for pixels in reader.pixels.values()]

    def start(parcel: Parcel) -> Parcel:
        maker.reader.check_columns(parcel)
        for pixels in images:
            parcel = pixels.start(parcel)
        return parcel

    def held(parcel: Parcel) -> float:
        return min(sum(pixels.bytes_held(parcel) for pixels in images), _IMAGE_BYTES_AHEAD + 1)

    with contextlib.ExitStack() as ending:
        ending.callback(stream.close)
        for pixels in images:
            ending.callback(pixels.close)
        parcels = itertools.chain([first], stream.parcels)
        if any(map(is_on_gpu, first.columns.values())):  # their source may refill them
            yield from parcels
        elif images:
            yield from started_ahead(map(start, parcels), held, _IMAGE_BYTES_AHEAD)
        elif _may_sort(maker, stream, models):
            budget = budget_for(models[0], on_gpu)
            del stream.settings["batch_size"]
            stream.settings["batch_tokens"] = budget.tokens
            reader = maker.reader
            yield from sorted_by_length(parcels, reader.ragged_columns, reader.measure, budget)
        else:
            yield from parcels


def _may_sort(maker: BatchMaker, stream: Stream, models: Sequence[Description]) -> bool:
    """Only where the batches are ours to choose, and cannot change a score."""
    if not stream.has_free_batches or any(map(padding_changes_results, models)):
        return False
    return all(reader.ragged_columns for reader in maker.readers)
