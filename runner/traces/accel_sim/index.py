"""kernelslist.g, and the lists that the tracer writes before post-processing: one for each CUDA context."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from runner.errors import located
from runner.files import as_text, check_extent, unpacked
from runner.traces import fields
from runner.traces.accel_sim.header import read_header
from runner.traces.accel_sim.text import Lines, number
from runner.traces.foreign import ForeignKernel, ForeignTrace, kernel_path
from runner.traces.model import Allocate, Copy, Free

INDEX_NAME = "kernelslist.g"
MAX_BYTES = 128 << 20
MAX_LINES = 1_000_000

_INDEX = re.compile(r"kernelslist(_ctx_\w+)?(\.g)?")
_KERNEL_FILE = re.compile(r"\.trace([gz]?)(\.xz|\.gz)?$")
_CALL = re.compile(r"[A-Za-z]\w*\s*,")


def indexes_in(folder: Path) -> list[Path]:
    """The post-processed ones if there are any, kernelslist.g first, without contexts that ran no kernel."""
    found = sorted(path for path in folder.glob("kernelslist*") if _INDEX.fullmatch(path.name))
    found = [path for path in found if path.suffix] or found
    if len(found) < 2:
        return found
    return [path for path in found if any(map(_KERNEL_FILE.search, _entries(path)))] or found[:1]


def _entries(path: Path) -> Iterator[str]:
    with located(path), unpacked(path) as file:
        check_extent(file, MAX_BYTES, MAX_LINES)
        yield from (line.strip() for _, line in Lines(as_text(file)).numbered)


def read_index(path: Path) -> ForeignTrace:
    trace = ForeignTrace()
    ignored: Counter[str] = Counter()
    launch_of = cache(partial(_launch, path.parent))
    for line, entry in enumerate(_entries(path), 1):
        if not entry or entry.startswith("#"):
            continue
        with located(f"{path}: line {line}"):
            if _KERNEL_FILE.search(entry):
                trace.add_launch(*launch_of(entry))
            elif _CALL.match(entry):
                name, *arguments = (part.strip() for part in entry.rstrip(",").split(","))
                if not _add_call(trace, name, arguments):
                    ignored[name] += 1
            elif not trace.commands:
                raise ValueError(
                    f"this is not a trace's index; name a {INDEX_NAME}, a commands.json or their folder"
                )
            else:
                raise fields.wrong("the line", entry, "MemcpyHtoD,ADDRESS,BYTES or a kernel file's name")
    trace.notes += [f"{path.name}: ignored {count} {name} line(s)" for name, count in ignored.items()]
    if path.name == INDEX_NAME and (others := indexes_in(path.parent)[1:]):
        trace.notes.append(
            f"The program had further CUDA contexts, which are left out. To read one, name its list: "
            f"{', '.join(map(str, others))}"
        )
    return trace


def _launch(folder: Path, entry: str) -> tuple[int, int, ForeignKernel]:
    from runner.traces.accel_sim.conversion import convert  # a trace in our format starts sooner without it

    try:
        source = kernel_path(folder, entry, (".xz", ".gz"))
    except ValueError as error:
        is_raw = ".trace" in Path(entry).suffixes
        raise ValueError(f"{error}{is_raw * f'. After post-traces-processing, name {INDEX_NAME}'}") from None
    with located(source):
        header = read_header(source)
    return header.id, header.stream, ForeignKernel(source, header.kernel, partial(convert, source, header))


def _add_call(trace: ForeignTrace, name: str, arguments: list[str]) -> bool:
    name = name.lower()
    if name == "cudafree" and arguments:
        trace.commands.append(Free(number("the address", arguments[0], 16)))
    elif name in ("memcpyhtod", "cudamalloc"):
        address, size = fields.sequence("what follows the name", arguments, 2)
        address, size = number("the address", address, 16), number("the size", size)
        is_copy = name == "memcpyhtod"
        trace.commands.append(
            Copy("host_to_device", address, 0, size) if is_copy else Allocate(address, size)
        )
    else:
        return False
    return True
