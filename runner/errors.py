"""Errors that are explained to the user in a few lines, with no traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or a missing prerequisite. The message names the key or file, the value and the remedy."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Turn a failure to read into an InputError that starts with `place`: a file, or a part of one."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{error.filename or place}: {error.strerror or error}") from None
    except ValueError as error:
        raise InputError(f"{place}: {error}") from None


@contextmanager
def prefixed(place: object) -> Iterator[None]:
    """Start the message of a ValueError, which stays an InputError if it is one, with a key or a place."""
    try:
        yield
    except ValueError as error:
        raise (InputError if isinstance(error, InputError) else ValueError)(f"{place}: {error}") from None


@contextmanager
def failing_as(problem: str, remedy: str = "") -> Iterator[None]:
    """Turn an OSError into an InputError: the problem, its cause and the remedy."""
    try:
        yield
    except OSError as error:
        at = "" if str(error.filename or "") in problem else f" ({error.filename})"
        raise InputError(f"{problem}: {error.strerror or error}{at}. {remedy}".strip()) from None


def check_not_newer(version: int, newest: int, kind: str = "format") -> None:
    if version > newest:
        raise ValueError(
            f"{kind} version {version} is newer than this release reads ({newest}). Upgrade the runner."
        )


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of `known`, or lists them."""
    names = sorted(known)
    longer = [name for name in names if name.endswith(f".{word}")]
    if nearest := get_close_matches(word.lower(), names, n=1) or longer:
        return f"Did you mean {nearest[0]}?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else '.'}"
