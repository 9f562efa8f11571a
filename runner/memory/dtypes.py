"""Element types: NumPy's, and the small floats of machine learning, which ml_dtypes adds to NumPy."""

from typing import Any

import numpy as np

# With their DLDataTypeCode, from dlpack.h.
SMALL_FLOATS = {
    "bfloat16": 4,
    "float8_e3m4": 7,
    "float8_e4m3": 8,
    "float8_e4m3b11fnuz": 9,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
}
_NARROWER_IN_TORCH = {"float": "float32", "cfloat": "complex64", "int": "int32"}


def element_type(dtype: Any) -> np.dtype[Any]:
    """From what NumPy takes, from a PyTorch dtype, or from the name of either."""
    name = dtype if isinstance(dtype, str) else str(dtype)
    if name.startswith("torch."):
        name = name.removeprefix("torch.")
        dtype = _NARROWER_IN_TORCH.get(name, name)
    if name in SMALL_FLOATS:
        import ml_dtypes

        dtype = getattr(ml_dtypes, name)
    try:
        found: np.dtype[Any] = np.dtype(dtype)
    except TypeError:
        raise TypeError(
            f"a DeviceBuffer cannot hold {name}. It takes NumPy's dtypes, and {', '.join(SMALL_FLOATS)}"
        ) from None
    if found.hasobject or not found.itemsize:
        raise TypeError(f"a DeviceBuffer needs a dtype of fixed size with no objects, not {found}")
    return found
