"""The options that say where a model runs."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypedDict

from ortmetrics._options import Option, integer, text

if TYPE_CHECKING:
    from onnxruntime import SessionOptions


class DeviceOptions(TypedDict, total=False):
    device: Annotated[
        str | None,
        Option(
            "auto, cpu, cuda, cuda:N, or another provider. Default: auto.", text, metavar="NAME"
        ),
    ]
    providers: Annotated[
        Sequence[str | tuple[str, dict[str, Any]]] | None,
        Option(
            "ONNX Runtime providers in order of preference, in place of a device.",
            flag=list[str],
            metavar="NAME",
            second_flag="--provider",
        ),
    ]
    provider_options: Annotated[
        Mapping[str, Any] | Sequence[Mapping[str, Any]] | None,
        Option(
            "Options of the first provider, or of the device.",
            flag=list[str],
            metavar="KEY=VALUE",
            second_flag="--provider-option",
        ),
    ]
    session_options: Annotated[
        "SessionOptions | None",
        Option(
            "Settings of ONNX Runtime's session.",
            flag=list[str],
            metavar="KEY=VALUE",
            second_flag="--session-option",
        ),
    ]
    threads: Annotated[int | None, Option("CPU threads for the model.", integer(1), int)]
