"""Kernels' names, as people call them."""

import re
from contextlib import suppress
from functools import lru_cache

import pycxxfilt

_LESS_THAN = re.compile(r"\)<[<=]?\(| <[<=]? ")  # as GNU's and LLVM's demanglers print it
_INNERMOST_BRACKETS = (re.compile(r"\([^()]*\)|\[[^][]*\]"), re.compile(r"<[^<>]*>"))


def demangled(kernel: str) -> str:
    with suppress(ValueError):
        return (kernel.startswith("_Z") and pycxxfilt.demangle(kernel)) or kernel
    return kernel


@lru_cache(maxsize=4096)
def short_name(kernel: str) -> str:
    """`add` of `void ns::add<float>(float*)`, and of its mangled form."""
    name = _LESS_THAN.sub(lambda match: match[0].replace("<", ""), demangled(kernel))
    for brackets in _INNERMOST_BRACKETS:
        while brackets.search(name):
            name = brackets.sub("", name)
    head = re.split(r"[<(]", name, maxsplit=1)[0]  # A name that was cut short leaves a bracket open.
    return re.split(r"[ :]", head.strip())[-1] or kernel
