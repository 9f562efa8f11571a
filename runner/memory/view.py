"""A DeviceBuffer's memory as other libraries see it."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.device import Gpu
from runner.device.streams import LEGACY_STREAM
from runner.memory.dtypes import SMALL_FLOATS
from runner.memory.storage import Storage

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_NO_ORDERING = -1
# From dlpack.h: where DLTensor.device lies in each kind of capsule, and its dtype after that.
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}
_DEVICE_TO_DTYPE = 12

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class View:
    """The elements that the buffer had when the view was made. They stay valid while it lives, and every
    array made from it keeps it alive."""

    def __init__(self, storage: Storage, dtype: np.dtype[Any], owner: object) -> None:
        self.dtype = dtype.base
        self.shape = (storage.size // dtype.itemsize, *dtype.shape)
        self.nbytes = storage.size
        self.ptr = storage.address if storage.size else 0
        self._operations = storage.operations
        self._stream = storage.stream or LEGACY_STREAM
        self._owner = owner

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> str:
        raise TypeError("a view cannot be copied or pickled. Ask the buffer for another")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if not isinstance(self._operations.device, Gpu):
            raise AttributeError("host memory has no CUDA array interface")
        if self.dtype.name in SMALL_FLOATS:
            raise AttributeError(f"the CUDA array interface has no {self.dtype}. Use from_dlpack")
        interface = {"version": 3, "shape": self.shape, "typestr": self.dtype.str, "strides": None}
        if self.dtype.names:
            interface["descr"] = self.dtype.descr
        return interface | {"data": (self.ptr, False), "stream": self._stream}

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if isinstance(self._operations.device, Gpu):
            raise TypeError("NumPy cannot view GPU memory. Use the buffer's to_host(), or a from_dlpack")
        return np.array(self._unchecked_array(), dtype, copy=copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        device = self._operations.device
        return (_DLPACK_CUDA, device.ordinal) if isinstance(device, Gpu) else (_DLPACK_CPU, 0)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        device = self.__dlpack_device__()
        if copy or (dl_device is not None and tuple(dl_device) != device):
            raise BufferError("a view is shared where it is, never copied. Use the buffer's copy_to()")
        if stream != _NO_ORDERING and (stream or LEGACY_STREAM) != self._stream:
            with self._operations.current():
                self._operations.order(self._stream, stream or LEGACY_STREAM)
        # NumPy builds the capsule without reading the memory. Its deleter is C, so unlike a Python callback
        # it is safe during an exception or at exit. Only the device and a small float's code need correcting.
        array, code = self._unchecked_array(), SMALL_FLOATS.get(self.dtype.name)
        if code:
            array = array.view(f"u{self.dtype.itemsize}")
        capsule = array.__dlpack__(max_version=max_version)
        name = _capsule_name(capsule)
        address = _capsule_pointer(capsule, name) + _DEVICE_OFFSETS[name]
        (ctypes.c_int32 * 2).from_address(address)[:] = list(device)
        if code:
            ctypes.c_uint8.from_address(address + _DEVICE_TO_DTYPE).value = code
        return capsule

    def _unchecked_array(self) -> NDArray[Any]:
        """An array at the view's address, which keeps the view alive. On a GPU it must never be read."""
        if not self.nbytes:
            return np.empty(self.shape, self.dtype)
        interface = {"version": 3, "shape": (self.nbytes,), "typestr": "|u1", "data": (self.ptr, False)}
        source = SimpleNamespace(__array_interface__=interface, view=self)
        return np.asarray(source).view(self.dtype).reshape(self.shape)
