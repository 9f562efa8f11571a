from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import runner
from runner.config.options import build, column_type, convert, leaf_annotations, leaves


class Colour(Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Cache:
    size: runner.Size = "1m"
    ways: int = 4


@dataclass
class Options:
    count: int = 1
    share: float = 0.5
    flag: bool = False
    name: str = "a"
    mode: Literal["fast", "slow"] = "fast"
    colour: Colour = Colour.RED
    limit: runner.Size | None = None
    steps: list[runner.Size] = field(default_factory=list)
    trace: runner.InputPath | None = None
    cache: Cache = field(default_factory=lambda: Cache(ways=8))


def test_values_take_the_type_of_their_annotation():
    typed = {
        "count": "1e3",
        "share": 2,
        "flag": "yes",
        "name": 7,
        "mode": "SLOW",
        "colour": "blue",
        "limit": "2k",
    }
    options = build(Options, typed | {"steps": "1k..2k", "cache": {"size": "2m"}})
    assert options == Options(
        1000, 2.0, True, "7", "slow", Colour.BLUE, 2048, [1024, 2048], None, Cache(2 << 20, 8)
    )
    assert build(Options, {}).cache == Cache(1 << 20, 8)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"count": 1.5}, "workload.count=1.5: it must be a whole number"),
        ({"count": True}, "whole number"),
        ({"count": None}, "workload.count=null: it needs a value"),
        ({"count": [1, 2]}, "without brackets"),
        ({"share": "nan"}, "must be a number"),
        ({"mode": "quick"}, "choose from fast, slow"),
        ({"trace": "missing.file"}, "no file or folder"),
        ({"cuont": 1}, "Did you mean workload.count"),
        ({"cache": {"size": "x"}}, "workload.cache.size=x"),
        ({"cache": 3}, "group of keys"),
    ],
)
def test_bad_values_name_the_key_and_the_remedy(values, message):
    with pytest.raises(runner.InputError, match=message):
        build(Options, values, "workload")


def test_the_choices_of_a_union_are_offered_together():
    with pytest.raises(runner.InputError, match=r"choose from all, a, b\.$"):
        convert("c", Literal["all"] | list[Literal["a", "b"]], "key")


def test_a_large_integer_typed_as_text_keeps_every_digit():
    assert build(Options, {"count": "9007199254740993"}).count == 9007199254740993


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3
)


@given(st.sampled_from([key for key, _ in leaf_annotations(Options, "") if "." not in key]), values)
def test_any_value_is_accepted_stably_or_refused_clearly(key, value):
    try:
        options = build(Options, {key: value})
    except runner.InputError as error:
        assert key in str(error)
    else:
        assert build(Options, {key: leaves(options, "")[key]}) == options


def test_column_types_come_from_annotations():
    types = {key: column_type(annotation) for key, annotation in leaf_annotations(Options, "")}
    assert [types[key] for key in ("count", "share", "flag", "limit", "steps", "colour")] == [
        int,
        float,
        bool,
        int,
        str,
        str,
    ]


def test_an_unsupported_option_type_is_refused_at_registration():
    @dataclass
    class Bad:
        table: dict[str, int]

    with pytest.raises(TypeError, match="option table"):
        runner.register("bad", Bad)
