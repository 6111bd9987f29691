"""Arrays in the memory of a GPU, such as CuPy's and PyTorch's, through the DLPack protocol."""

from typing import Any

import numpy as np

from gradfit import _core

_CUDA_DEVICE_TYPE = 2  # In DLPack.
_LEGACY_DEFAULT_STREAM = 1  # In DLPack. The library queues all its work on this stream.


def is_on_gpu(array: Any) -> bool:
    if type(array) is np.ndarray or not hasattr(array, "__dlpack_device__"):
        return False
    try:
        return bool(array.__dlpack_device__()[0] == _CUDA_DEVICE_TYPE)
    except (BufferError, NotImplementedError, TypeError):  # Arrow, for a type that DLPack lacks.
        return False


def copy_to_host(array: Any) -> Any:
    """Returns a NumPy copy of an array on a GPU, and any other object unchanged."""
    return np.from_dlpack(array, device="cpu") if is_on_gpu(array) else array


def make_device_view(X: Any) -> _core.Matrix:
    """Returns a view of ``X``, which is read only after the work that its library has queued."""
    if X.ndim != 2 or 0 in X.shape:
        raise ValueError(
            f"X has the shape {tuple(X.shape)}; give a 2-D array with at least one row and column."
        )
    if not str(X.dtype).endswith(("float32", "float64")):
        raise ValueError(f"X on a GPU must be float32 or float64, not {X.dtype}; convert it.")
    return _core.make_device_view(X.__dlpack__(stream=_LEGACY_DEFAULT_STREAM))
