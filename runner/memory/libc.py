"""The C library's memory functions, with their signatures."""

import ctypes
from ctypes import c_int, c_long, c_size_t, c_void_p
from typing import Any

_LIBRARY = ctypes.CDLL(None, use_errno=True)

MAP_FAILED = c_void_p(-1).value


class _HeapStatistics(ctypes.Structure):
    _fields_ = tuple(
        (name, c_size_t)
        for name in (
            *("arena", "ordblks", "smblks", "hblks", "hblkhd"),
            *("usmblks", "fsmblks", "uordblks", "fordblks", "keepcost"),
        )
    )


def _declare(name: str, result: Any, *arguments: Any) -> Any:
    function = getattr(_LIBRARY, name, None)
    if function:
        function.restype, function.argtypes = result, arguments
    return function


malloc = _declare("malloc", c_void_p, c_size_t)
free = _declare("free", None, c_void_p)
mmap = _declare("mmap", c_void_p, c_void_p, c_size_t, c_int, c_int, c_int, c_long)
mremap = _declare("mremap", c_void_p, c_void_p, c_size_t, c_size_t, c_int, c_void_p)
munmap = _declare("munmap", c_int, c_void_p, c_size_t)
mprotect = _declare("mprotect", c_int, c_void_p, c_size_t, c_int)

# None where the C library is not glibc (2.33 or newer, for mallinfo2).
malloc_trim = _declare("malloc_trim", c_int, c_size_t)
mallinfo2 = _declare("mallinfo2", _HeapStatistics)
