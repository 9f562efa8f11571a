import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.errors import InputError
from runner.units import MAX_SIZE, Size, format_size, parse_size, parse_sizes, round_up

MIB = 1 << 20


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("1m", MIB),
        ("1024K", MIB),
        ("1 MiB", MIB),
        (" 1MB ", MIB),
        ("1Mi", MIB),
        ("1.5g", 1536 * MIB),
        (".5k", 512),
        ("0.1k", 103),
        (4096, 4096),
        ("4096B", 4096),
        (1e3, 1000),
        ("1e3", 1000),
        ("1_000", 1000),
        ("2t", 2 << 40),
    ],
)
def test_sizes_as_people_type_them(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    "text", ["", "m", "1x", "-1m", "1.5", "1e99", "9999t", "nan", True, None, "1 2", "9" * 5000]
)
def test_what_is_not_a_size_is_refused(text):
    with pytest.raises(InputError):
        parse_size(text)


@given(
    st.integers(0, 1023),
    st.sampled_from(list(enumerate("kmgt", 1))),
    st.sampled_from(["", "b", "ib"]),
    st.booleans(),
)
def test_each_prefix_is_a_power_of_1024(number, prefix, suffix, upper):
    text = f"{number}{prefix[1]}{suffix}"
    assert parse_size(text.upper() if upper else text) == number * 1024 ** prefix[0]


@given(st.text() | st.text("0123456789.,-+ekmgib _"))
def test_any_text_gives_sizes_or_a_clear_error(text):
    try:
        sizes = parse_sizes(text)
    except InputError:
        return
    assert sizes and all(0 <= size <= MAX_SIZE for size in sizes)


def test_ranges_double_and_lists_flatten():
    assert parse_sizes("2m..16m") == [2 * MIB, 4 * MIB, 8 * MIB, 16 * MIB]
    assert parse_sizes(["1k", "3m..13m"]) == [1024, 3 * MIB, 6 * MIB, 12 * MIB]
    assert parse_sizes("1m,128m,4096") == [MIB, 128 * MIB, 4096]
    assert parse_sizes("4096,512") == [4096, 512] and parse_sizes("1m,512") == [MIB, 512]


@pytest.mark.parametrize("text", ["8m..2m", "0..4m", "1,048,576", "1,024k", "2m,1,536"])
def test_empty_ranges_and_thousands_separators_are_refused(text):
    with pytest.raises(InputError):
        parse_sizes(text)


@given(st.integers(1, 1 << 40), st.integers(1, 1 << 22))
def test_round_up_gives_the_next_multiple(size, multiple):
    rounded = round_up(size, multiple)
    assert rounded % multiple == 0 and size <= rounded < size + multiple


def test_size_and_its_display():
    assert Size(Size("2m")) == 2 * MIB
    assert [format_size(size) for size in (100, 2 * MIB, 1536 * MIB)] == ["100 B", "2 MiB", "1.5 GiB"]
