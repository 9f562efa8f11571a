"""Arguments of a call whose value is known only while the program runs."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray


class ByIteration:
    """`values[iteration % len(values)]`. Iterations count from 0, and the warm-up comes first."""

    def __init__(self, values: ArrayLike) -> None:
        array = np.asarray(values)
        if array.ndim != 1 or not array.size or array.dtype.kind not in "biu":
            raise TypeError("ByIteration takes a flat, non-empty sequence of integers")
        self.table: NDArray[np.uint64] = array.astype(np.uint64)
        self._referent: object = None

    @classmethod
    def addresses(cls, array: NDArray[Any]) -> Self:
        """The address of `array[iteration]`, for a call that writes its answer through a pointer."""
        operand = cls(array.ctypes.data + array.strides[0] * np.arange(len(array), dtype=np.int64))
        operand._referent = array
        return operand


class PerThread:
    """One argument for each thread. Each may be any other kind of argument."""

    def __init__(self, values: Iterable[object]) -> None:
        self.values = tuple(values)


@dataclass(frozen=True)
class Slot:
    """A 64-bit variable, private to each thread. As an argument it gives its value."""

    index: int | ByIteration | PerThread
    offset: int = 0
    by_address: bool = False

    @property
    def out(self) -> Self:
        """The slot's address, for a call that writes to it."""
        return replace(self, by_address=True)

    def __add__(self, offset: int) -> Self:
        return replace(self, offset=self.offset + offset)


@dataclass(frozen=True)
class Slots:
    """Consecutive slots. Index them with an integer, a ByIteration or a PerThread of those."""

    first: int
    count: int

    def __getitem__(self, index: int | ByIteration | PerThread) -> Slot:
        return Slot(self._absolute(index))

    def __len__(self) -> int:
        return self.count

    def _absolute(self, index: Any) -> int | ByIteration | PerThread:
        if isinstance(index, PerThread):
            return PerThread(self._absolute(value) for value in index.values)
        if isinstance(index, ByIteration):
            self._absolute(int(index.table.max()))
            return ByIteration(index.table + np.uint64(self.first))
        if not 0 <= index < self.count:
            raise IndexError(f"slot {index} of {self.count}")
        return self.first + int(index)
