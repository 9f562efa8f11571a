import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.workloads.graph.verification import VerificationError, expect_equal


@given(st.integers(0, 999))
def test_any_single_difference_is_found_and_located(position):
    actual = np.full(1000, 5, np.uint64)
    expect_equal("chain", "nodes are off", actual, 5)
    actual[position] = 4
    finding = f"chain failed: 1 of 1000 nodes are off; the first is number {position}, with 4 for 5"
    with pytest.raises(VerificationError, match=finding):
        expect_equal("chain", "nodes are off", actual, 5)


def test_poison_equals_nothing():
    poisoned = np.full(3, np.nan, np.float32)
    with pytest.raises(VerificationError, match="3 of 3"):
        expect_equal("explicit", "results are wrong", poisoned, poisoned)
