"""Giving memory back later, in another thread, so that the caller need not wait for the GPU."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait

_threads = ThreadPoolExecutor(16, "runner-unmap")  # started as needed; each waits for one stream
_pending: set[Future[None]] = set()


def release_later(release: Callable[[], None], keeping: object) -> None:
    """`keeping` stays alive until then."""
    kept = [keeping]

    def run() -> None:
        release()
        kept.clear()

    future = _threads.submit(run)
    _pending.add(future)
    future.add_done_callback(_finished)


def releases_are_pending() -> bool:
    return bool(_pending)


def wait_for_releases() -> None:
    wait(_pending.copy())


def _finished(future: Future[None]) -> None:
    _pending.discard(future)
    future.result()  # a failure is logged
