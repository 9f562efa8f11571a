"""The allocator interface. runner/testing.py is its conformance suite."""

from abc import ABC, abstractmethod
from typing import Self

from runner.device import Gpu
from runner.errors import InputError
from runner.memory.operations import Operations
from runner.timing import Slot
from runner.timing.functions import Call


class Unavailable(InputError):
    """This allocator cannot run here. The message is the reason."""


class Allocator(ABC):
    """Hands out blocks that are usable in the order of a stream. Several threads may call it at once."""

    def __init__(self, operations: Operations) -> None:
        self.operations = operations

    @property
    def gpu(self) -> Gpu:
        assert isinstance(self.operations.device, Gpu), "this allocator is registered for the host"
        return self.operations.device

    def require(self, attribute: str, feature: str) -> None:
        """Be unavailable on a GPU that lacks this attribute, which is named without its prefix."""
        if not self.gpu.attribute(attribute):
            raise Unavailable(f"{self.gpu.name} has no {feature}")

    @abstractmethod
    def allocate(self, size: int, stream: int) -> int:
        """The address of `size` bytes, at least one. After a MemoryError the allocator is still usable."""

    @abstractmethod
    def free(self, address: int, stream: int) -> None:
        """Work already queued on `stream` may still use the block. Any other use must have ended."""

    def peak_reserved_bytes(self) -> int | None:
        """The most memory that it has held, if it keeps count. If not, sample `reserved_bytes`."""
        return None

    @abstractmethod
    def reserved_bytes(self) -> int | None:
        """The memory that it holds now, in use or cached. None if there is no way to know."""

    def close(self) -> None:  # noqa: B027
        """Give back all that is cached. Free every block first, and destroy the streams afterwards."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class NativeAllocator(Allocator):
    """An allocator that is two C functions, so that a call program can time it."""

    @abstractmethod
    def calls(self, block: Slot, size: object, stream: object) -> tuple[Call, Call]:
        """The calls that allocate into `block` and free it."""
