"""Loading a pickle of plain containers from a file that is not trusted."""

import pickle
from typing import IO, NoReturn

from runner._memory import PickleCheck
from runner.errors import prefixed
from runner.units import format_size

MAX_BYTES = 4 << 30
MAX_OBJECTS = 64_000_000


class _PlainUnpickler(pickle.Unpickler):
    """A pickle can only run code by naming a global, so this refuses every one."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise _NamesCode(f"{module}.{name}"[:80])


class _NamesCode(Exception):
    pass


def load_plain(file: IO[bytes]) -> object:
    """Raises ValueError with the cause."""
    _check(file)
    file.seek(0)
    try:
        return _PlainUnpickler(file).load()
    except _NamesCode as error:
        raise ValueError(
            f"this pickle names the code {str(error)!r}, which was not run. A PyTorch memory snapshot holds "
            "only plain data, so this is something else."
        ) from None
    except OSError:
        raise
    except Exception as error:  # the unpickler raises whatever the damage happens to cause
        cause = str(error)[:80] or type(error).__name__
        raise ValueError(f"the pickle is truncated or damaged ({cause})") from None


def _check(file: IO[bytes]) -> None:
    check = PickleCheck(MAX_OBJECTS)
    while chunk := file.read(1 << 20):
        if file.tell() > MAX_BYTES:
            raise ValueError(f"the pickle is over {format_size(MAX_BYTES)}. Record a shorter history")
        with prefixed("the pickle is damaged, or is not a PyTorch memory snapshot"):
            if not check.feed(chunk):
                return
    raise ValueError("the pickle is truncated or damaged (it has no end)")
