"""Comparing what the GPU produced with what it should have."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


class VerificationError(RuntimeError):
    """The work that was timed gave a wrong answer. Raising it discards the job's timings."""

    def __init__(self, case: str, finding: str) -> None:
        super().__init__(f"Verification of {case} failed: {finding}. The job's timings are discarded.")


def expect_equal(case: str, what: str, actual: NDArray[Any], expected: NDArray[Any] | int) -> None:
    """`what` completes a sentence that starts with a count, as in `nodes read the wrong source`."""
    wrong = actual != expected
    if wrong.any():
        first = int(wrong.argmax())
        raise VerificationError(
            case,
            f"{np.count_nonzero(wrong)} of {len(actual)} {what}; the first is number {first}, "
            f"with {actual[first]} for {np.broadcast_to(expected, actual.shape)[first]}",
        )
