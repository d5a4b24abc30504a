"""Columns of data: NumPy arrays, or GPU tensors that stay where they are."""

import contextlib
import sys
from typing import Any

import ml_dtypes
import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from ortmetrics._errors import DataError

Column = Any

_DLPACK_CUDA = (2, 13)  # device memory, and managed memory


def is_on_gpu(value: Any) -> bool:
    foreign = not isinstance(value, np.ndarray | ort.OrtValue) and hasattr(
        value, "__dlpack_device__"
    )
    return foreign and value.__dlpack_device__()[0] in _DLPACK_CUDA


def as_column(value: Any) -> Column:
    if hasattr(value, "detach"):  # PyTorch exports nothing that tracks gradients
        value = value.detach().contiguous()
        if not is_on_gpu(value) and dtype_of(value) == ml_dtypes.bfloat16:
            value = value.float()
    if is_on_gpu(value):
        return value
    if is_image(value):  # NumPy would read its pixels, and lose its mode and palette
        return object_array([value]).reshape(())
    if isinstance(value, list | tuple) and value and is_image(value[0]):
        return object_array(value)
    if np.ma.is_masked(value):  # as empty cells
        return np.where(value.mask, np.array(None), value.data)
    if hasattr(value, "toarray"):
        raise DataError("sparse matrices are not read; give dense batches, as from toarray()")
    try:
        return np.asarray(value)
    except ValueError:  # rows of different lengths
        return object_array(value)


def is_image(value: Any) -> bool:
    pillow = sys.modules.get("PIL.Image")  # whoever holds an image has imported it
    return isinstance(value, getattr(pillow, "Image", ()))


def object_array(items: Any) -> NDArray[np.object_]:
    return np.fromiter(items, object, len(items))


def dtype_of(column: Column) -> np.dtype[Any]:
    return (
        np.dtype(str(column.dtype).removeprefix("torch."))
        if hasattr(column, "detach")
        else column.dtype
    )


def gpu_index(column: Column) -> int:
    return int(column.__dlpack_device__()[1])


def using_gpu_of(column: Column) -> contextlib.AbstractContextManager[Any]:
    """Makes the tensor's GPU this thread's current one, which in a new thread is GPU 0.

    DLPack exports from the current GPU only, and ONNX Runtime waits only for that one.
    """
    if hasattr(column, "detach"):
        return sys.modules["torch"].cuda.device(gpu_index(column))
    device = getattr(column, "device", None)  # CuPy's is a context manager
    return (
        device
        if isinstance(device, contextlib.AbstractContextManager)
        else contextlib.nullcontext()
    )


def gpu_value(column: Column) -> ort.OrtValue:
    """Shares the tensor's memory."""
    if not hasattr(ort.OrtValue, "from_dlpack"):
        raise DataError(f"ONNX Runtime {ort.__version__} cannot take GPU tensors; upgrade it")
    return ort.OrtValue.from_dlpack(column)


def on_host(column: Column) -> NDArray[Any]:
    if not is_on_gpu(column):
        return column
    if not hasattr(column, "cpu"):
        with using_gpu_of(column):
            return np.from_dlpack(column, device="cpu")
    if dtype_of(column) == ml_dtypes.bfloat16:  # which PyTorch does not hand to NumPy
        return column.cpu().float().numpy().astype(ml_dtypes.bfloat16)
    return column.cpu().numpy()
