"""All the options of a graft, and of a run."""

from typing import Annotated

from ortmetrics._data.options import DataOptions, SampleOptions
from ortmetrics._model.options import OutputOptions
from ortmetrics._options import Option, integer
from ortmetrics._runtime.options import DeviceOptions


class GraftOptions(OutputOptions, SampleOptions, total=False):
    pass


class RunOptions(OutputOptions, DataOptions, DeviceOptions, total=False):
    chunk_rows: Annotated[
        int | None,
        Option(
            "Rows of logits held at once; 0 holds them all.",
            integer(0),
            int,
            applies_to="scores from a row-wise head; see the manual on chunked heads",
        ),
    ]
    progress: Annotated[bool | None, Option("Show a bar on a terminal.", flag=None)]
