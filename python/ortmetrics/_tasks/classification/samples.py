"""A classifier's columns in a per-sample file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ortmetrics._metrics.expected import Array


def sample_columns(rows: Mapping[str, Array], names: list[str], offset: int) -> dict[str, Any]:
    """Classes are numbered as the data numbers them. A row with a NaN has no prediction."""
    positions = {"label": rows["label"].astype(np.int64) + offset, "prediction": rows["prediction"]}
    columns = {}
    for role, position in positions.items():
        columns[role] = pa.array(position - offset, mask=position < 0)
        if names:
            unnamed = (position < 0) | (position >= len(names))
            columns[f"{role}_name"] = pa.array(names).take(pa.array(position, mask=unnamed))
    columns["rank"] = pa.array(rows["rank"], mask=rows["rank"] < 0)
    return columns | ({"nll": rows["nll"]} if "nll" in rows else {})
