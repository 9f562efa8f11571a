"""Short names that tell a program's kernels apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from runner.results.display import shorten
from runner.traces.names import demangled, short_name

_WIDTH = 40
_SAYS_NOTHING = re.compile(r"(device_)?[Kk]ernel\d*|.*elementwise_kernel.*")
_WORD = re.compile(r"[A-Za-z_]\w{3,}")
# Types, namespaces and the wrappers that PyTorch puts around the operation itself.
_FILLER = re.compile(
    r"void|char|long|bool|true|false|float|double|short|const|unsigned|signed|array|tuple|lambda|operator"
    r"|native|cuda|detail|memory|anonymous|namespace|binary_internal|cutlass|gemm|kernel|B?Float16|Half"
    r"|gpu_kernel.*|Tensor(Iterator|List).*|.*OffsetCalculator|(Load|Store)With.*|[AB]?(Un|Bin)aryFunctor|ReduceOp"
    r"|func_wrapper_t"
)


def label_kernels(names: Iterable[str]) -> dict[str, str]:
    """`elementwise<silu>` for one of PyTorch's many `vectorized_elementwise_kernel<...>`."""
    families = defaultdict(list)
    for name in dict.fromkeys(names):
        families[short_name(name)].append(name)
    labels, used = {}, Counter[str]()
    for family, members in families.items():
        words = {name: _words(demangled(name), family) for name in members}
        for name in members:
            label = shorten(_label(family, words[name], words.values()), _WIDTH)
            used[label] += 1
            labels[name] = label if used[label] == 1 else f"{label} #{used[label]}"
    return labels


def _words(name: str, family: str) -> list[str]:
    """The type of a plain function's parameter would pass for its name."""
    rest = name.partition(family)[2]
    return [word for word in _WORD.findall(rest) if not (rest[0] == "(" or _FILLER.fullmatch(word))]


def _label(family: str, own: list[str], everyone: Iterable[list[str]]) -> str:
    if not _SAYS_NOTHING.fullmatch(family):
        others = list(everyone)
        own = [word for word in own if not all(word in words for words in others)]
    elif own and "elementwise" not in family:
        return own[0]
    if not own:
        return family
    head = "elementwise" if "elementwise_kernel" in family else family
    return f"{head}<{re.sub(r'(_kernel|_impl|_cuda)+$', '', own[0])}>"
