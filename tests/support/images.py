"""Shows the pixels that reach a model."""

import numpy as np

from ortmetrics._data.inputs import InputReader
from ortmetrics._data.sources import open_data
from support.internals import described
from support.models import parse


def mean_model(dims, dtype="float"):
    """Scores each place on axis 1 by its mean."""
    return parse(
        f"""g ({dtype}[{dims}] x) => (float[N, C] logits) {{
            real = Cast <to = 1> (x)
            rows = Reshape(real, shape)
            logits = ReduceMean <keepdims = 0> (rows, axes)
        }}""",
        shape=[0, 0, -1],
        axes=[2],
    )


def reader_and_parcels(model, data, **options):
    description = described(model, **options)
    parcels = list(open_data(data, description, None, on_gpu=False).parcels)
    return InputReader(description, description, parcels[0], {"labels"}), parcels


def fed(model, data, **options):
    reader, parcels = reader_and_parcels(model, data, **options)
    batches = [reader.read(parcel)["x"] for parcel in parcels]
    for pixels in reader.pixels.values():
        pixels.close()
    return np.concatenate(batches)
