"""A typed, resizable block of GPU or host memory. docs/device-buffer.md is its manual."""

import gc
import operator
import os
import weakref
from collections.abc import Callable
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from runner.device import CudaError, Gpu
from runner.device.streams import stream_handle
from runner.errors import InputError, suggestion
from runner.memory.background import release_later, releases_are_pending, wait_for_releases
from runner.memory.dtypes import element_type
from runner.memory.operations import open_operations
from runner.memory.storage import MappedStorage, Storage, open_storage
from runner.memory.view import View
from runner.units import format_size, parse_size

BACKENDS = ("vmm", "malloc", "pool")


class _Owner:
    """Shared by a buffer and its views. The memory goes when the last of them lets go."""

    def __init__(self, storage: Storage, stream: object) -> None:
        self.storage = storage
        self.views: weakref.WeakSet[View] = weakref.WeakSet()
        self.release = weakref.finalize(self, _release, storage, stream, os.getpid())
        self.release.atexit = False  # other exit handlers may still use a view

    def is_viewed(self) -> bool:
        return any(view.nbytes for view in self.views)


def _release(storage: Storage, stream_kept_alive: object, process: int) -> None:
    if os.getpid() == process:  # a forked child cannot call CUDA
        with storage.operations.current():
            storage.release()


class DeviceBuffer:
    """A flat array of `dtype`, empty at first. Lengths and offsets count elements.

    `backend` is `vmm` (grows in place), `malloc` or `pool`. `reserve` is how far `vmm` can grow without
    changing its address, and `chunk` how much it maps at a time: a number of elements, or a size such as
    "8g". `stream` is a CUDA stream of any library, or its handle. Every method but `shrink` has finished its
    work when it returns. Use it from one thread at a time.
    """

    def __init__(
        self,
        dtype: Any,
        device: int | str = "auto",
        backend: str = "vmm",
        *,
        reserve: int | str | None = None,
        stream: object = None,
        chunk: int | str | None = None,
    ) -> None:
        self._dtype = element_type(dtype)
        if backend not in BACKENDS:
            raise InputError(f"{backend!r} is not a backend. {suggestion(str(backend), BACKENDS)}")
        self._backend = backend
        self._reserve, self._chunk = self._size(reserve, "reserve"), self._size(chunk, "chunk")
        if chunk is not None and backend != "vmm":
            raise InputError(f"the {backend} backend maps no chunks. Leave chunk out, or use vmm.")
        self._stream, self._stream_handle = stream, stream_handle(stream)
        self._operations = open_operations(str(device))
        self._copier = self._operations.copier(self._stream_handle, self._dtype.itemsize)
        self._owner: _Owner | None = self._new_owner()

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def device(self) -> str:
        """`cuda:0` or `host`."""
        return self._operations.device.label

    @property
    def backend(self) -> str:
        return self._backend

    @property
    def nbytes(self) -> int:
        return self._owner.storage.size if self._owner else 0

    @property
    def mapped_bytes(self) -> int:
        """What it holds. With `vmm` that is whole chunks, with those that a shrink has yet to unmap."""
        return self._owner.storage.mapped_bytes if self._owner else 0

    @property
    def ptr(self) -> int:
        """The first element's address, or 0 if there is none. Unlike a view, it keeps nothing alive."""
        storage = self._alive().storage
        return storage.address if storage.size else 0

    def __len__(self) -> int:
        return self.nbytes // self._dtype.itemsize

    def malloc(self, length: int) -> None:
        """Allocate `length` elements, not initialised, in an empty or freed buffer."""
        if self.nbytes:
            raise ValueError(f"the buffer already holds {len(self)} elements. Resize it, or free it first")
        owner = self._owner or self._new_owner()
        self._resize(owner, self._bytes(length, "length"))
        self._owner = owner

    def resize(self, length: int) -> None:
        """Keep the contents. New elements are not initialised. If it raises, nothing has changed."""
        self._resize(self._alive(), self._bytes(length, "length"))

    def shrink(self, length: int) -> None:
        """Like `resize`, but it returns at once. The memory goes when the buffer's stream has passed this
        point, so work on other streams must be ordered before that."""
        owner, size = self._alive(), self._bytes(length, "length")
        storage = owner.storage
        if not isinstance(storage, MappedStorage):
            raise ValueError(f"the {self._backend} backend can only shrink by copying. Use resize(), or vmm")
        if size > storage.size:
            raise ValueError(f"a buffer of {len(self)} elements cannot shrink to {length}. Use resize()")
        _protect_views(owner, size)
        with self._operations.current():
            unmap = storage.shrink(size)
        if unmap:
            release_later(unmap, keeping=owner)  # so that a dropped buffer goes only afterwards

    def copy_from(self, source: "NDArray[Any] | DeviceBuffer", offset: int = 0) -> None:
        """Write all of `source`, an array (read in C order) or a buffer, from element `offset` on."""
        if self._copied_at_once(self._copier.from_array, source, offset):
            return
        address = self._locate(source, offset)
        if isinstance(source, DeviceBuffer):
            _copy_between(self, address, source, source.ptr, source.nbytes)
        else:
            contiguous = np.ascontiguousarray(source)
            self._copy(address, contiguous.ctypes.data, contiguous.nbytes)

    def copy_to(self, out: "NDArray[Any] | DeviceBuffer", offset: int = 0) -> None:
        """Fill all of `out`, an array or a buffer, with the elements from `offset` on."""
        if self._copied_at_once(self._copier.to_array, out, offset):
            return
        address = self._locate(out, offset)
        if isinstance(out, DeviceBuffer):
            _copy_between(out, out.ptr, self, address, out.nbytes)
            return
        if not out.flags.writeable:
            raise ValueError("the array to fill is read-only")
        contiguous = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
        self._copy(contiguous.ctypes.data, address, contiguous.nbytes)
        if contiguous is not out:
            out[...] = contiguous

    def to_host(self) -> NDArray[Any]:
        out = np.empty(len(self), self._dtype)
        self.copy_to(out)
        return out

    def view(self) -> View:
        """An object for `cupy.asarray`, `torch.as_tensor`, any `from_dlpack`, or `np.asarray` on the host."""
        owner = self._alive()
        view = View(owner.storage, self._dtype, owner)
        owner.views.add(view)
        owner.storage.was_viewed = True
        return view

    def free(self) -> None:
        """Give the memory back: now, or when its last view goes. Freeing again does nothing."""
        owner, self._owner = self._owner, None
        if owner and not owner.is_viewed():
            owner.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def __reduce__(self) -> str:
        raise TypeError("a DeviceBuffer cannot be copied or pickled. Use copy_to() or to_host()")

    def __repr__(self) -> str:
        state = f"{len(self)} x {self._dtype}" if self._owner else "freed"
        return f"<DeviceBuffer {state} on {self.device}, {self._backend}>"

    def _new_owner(self) -> _Owner:
        with self._operations.current():
            storage = open_storage(
                self._backend, self._operations, self._stream_handle, self._reserve, self._chunk
            )
        return _Owner(storage, self._stream)

    def _alive(self) -> _Owner:
        if self._owner is None:
            raise ValueError("the buffer has been freed")
        return self._owner

    def _bytes(self, elements: SupportsIndex, name: str) -> int:
        count = operator.index(elements)
        if count < 0:
            raise ValueError(f"{name} cannot be negative, and is {count}")
        return count * self._dtype.itemsize

    def _size(self, value: int | str | None, name: str) -> int | None:
        if value is None:
            return None
        return parse_size(value) if isinstance(value, str) else self._bytes(value, name)

    def _resize(self, owner: _Owner, size: int) -> None:
        storage, total = owner.storage, self._operations.total_bytes
        try:
            if size > total:
                raise MemoryError(f"it has {format_size(total)} in all")
            _protect_views(owner, size)
            may_get_room = releases_are_pending()
            with self._operations.current():
                try:
                    storage.resize(size)
                except MemoryError:
                    if not may_get_room:
                        raise
                    wait_for_releases()
                    storage.resize(size)
        except MemoryError as error:
            raise MemoryError(
                f"cannot resize a buffer on {self.device} from {storage.size} bytes "
                f"({format_size(storage.size)}) to {size} bytes ({format_size(size)}): {error}"
            ) from None

    def _copied_at_once(self, copy: Callable[..., int], array: object, offset: int) -> bool:
        """The usual case, in one native call. Any other, and any mistake, is left to the caller."""
        if not (isinstance(array, np.ndarray) and array.dtype == self._dtype and self._owner):
            return False
        storage = self._owner.storage
        if (status := copy(array, storage.address, storage.size, offset)) > 0:
            raise CudaError("cuMemcpyAsync", status)
        return not status

    def _locate(self, other: object, offset: int) -> int:
        """The address of element `offset`, once it is sure that `other` fits there."""
        start, itemsize = self.ptr, self._dtype.itemsize
        if isinstance(other, DeviceBuffer):
            other._alive()
            matches = other.dtype == self._dtype
        elif isinstance(other, np.ndarray):
            element_shape = other.shape[other.ndim - self._dtype.ndim :]
            matches = other.dtype == self._dtype.base and element_shape == self._dtype.shape
        else:
            raise TypeError(f"expected a NumPy array or a DeviceBuffer, not {type(other).__name__}")
        if not matches:
            raise TypeError(f"the buffer holds {self._dtype}, not {other.dtype}. Nothing is converted")
        first, count = operator.index(offset), other.nbytes // itemsize
        if not 0 <= first <= len(self) - count:
            raise IndexError(f"elements {first} to {first + count} are outside a buffer of {len(self)}")
        return start + first * itemsize

    def _copy(self, destination: int, source: int, size: int) -> None:
        if size and destination != source:
            with self._operations.current():
                self._operations.copy(destination, source, size, self._stream_handle)


def _protect_views(owner: _Owner, size: int) -> None:
    if owner.is_viewed() and _would_dangle(owner, size):
        gc.collect()  # a dropped array may only be waiting in a reference cycle
        if _would_dangle(owner, size):
            raise BufferError(
                f"resizing from {owner.storage.size} to {size} bytes would move or cut memory that a view "
                "still uses. Drop the views, and the arrays made from them, first"
            )


def _would_dangle(owner: _Owner, size: int) -> bool:
    viewed = max((view.nbytes for view in owner.views), default=0)
    stays = size == owner.storage.size or owner.storage.stays_in_place(size)
    return bool(viewed) and (size < viewed or not stays)


def _copy_between(to: DeviceBuffer, destination: int, origin: DeviceBuffer, source: int, size: int) -> None:
    on_gpus = [buffer for buffer in (to, origin) if isinstance(buffer._operations.device, Gpu)]
    if len({buffer.device for buffer in on_gpus}) == 2:
        # Through the host, because neither GPU has been given access to the other's mappings.
        staged = np.empty(size, np.uint8)
        origin._copy(staged.ctypes.data, source, size)
        to._copy(destination, staged.ctypes.data, size)
        return
    with origin._operations.current():
        origin._operations.synchronize(origin._stream_handle)
    (on_gpus or [to])[0]._copy(destination, source, size)
