from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.errors import InputError
from runner.traces import Launch
from runner.traces.selection import Selection

NAMES = [
    "add(float*)",
    "void ns::(anonymous namespace)::gemm<128, 64>(int (&) [2])",
    "_Z3addPf",
    "add_bias",
    "all_reduce",
]
LAUNCHES = [Launch(number, name) for number, name in enumerate(NAMES)]


@pytest.mark.parametrize(
    ("items", "ids"),
    [
        (None, [0, 1, 2, 3, 4]),
        (["all"], [0, 1, 2, 3, 4]),
        (["3"], [3]),
        (["1-2"], [1, 2]),
        (["1..2"], [1, 2]),
        (["3-"], [3, 4]),
        (["4", "0, 2", "0"], [0, 2, 4]),
        (["add"], [0, 2]),
        (["add*"], [0, 2, 3]),
        (["gemm", "4"], [1, 4]),
        (["*<128, 64>*"], [1]),
        ([NAMES[1]], [1]),
    ],
)
def test_launches_are_selected_in_program_order(items, ids):
    assert [launch.id for launch in Selection.parse(items).of(LAUNCHES)] == ids


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (["0", "9"], "no launch 9. The trace has 5, with ids from 0 to 4"),
        (["mul"], r"no launch mul.*of: add; gemm; add_bias; all_reduce. A pattern"),
        (["3-1"], "not an id or a range"),
        (["-1"], "not an id or a range"),
        (["1.5"], "not an id or a range"),
        ([], "is empty"),
    ],
)
def test_what_selects_nothing_is_refused(items, message):
    with pytest.raises(InputError, match=message):
        Selection.parse(items).of(LAUNCHES)


@given(st.lists(st.text("0123-.,* [ad]", max_size=5), max_size=3))
def test_any_text_selects_something_or_is_refused(items):
    with suppress(InputError):
        assert Selection.parse(items).of(LAUNCHES)
