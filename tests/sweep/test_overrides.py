import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.config.interpolation import interpolated
from runner.config.keys import flattened, nested
from runner.errors import InputError
from runner.sweep.overrides import _parse_grammar, override, parse_overrides


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("k=[1m,64m]", [["1m", "64m"]]),
        ("k=1m,64m", ["1m", "64m"]),
        ("k=[1,2],[3]", [[1, 2], [3]]),
        ("k=range(1,4)", [1, 2, 3]),
        ("k=1.10,1e3,2", ["1.10", "1e3", 2]),
        ("k=null", [None]),
        ("+k='a,b'", ["a,b"]),
        ("k=./app --n=3 (fast)", ["./app --n=3 (fast)"]),
        ("k=résumé/x", ["résumé/x"]),
    ],
)
def test_values(line, values):
    assert parse_overrides([line]) == ({"k": values}, [])


def test_paths_are_taken_as_typed_and_hydra_keeps_its_own_lines():
    lines = ["hydra.sweep.dir=1e3,a", "csv=[a].csv", "hydra/launcher=joblib"]
    assert parse_overrides(lines) == ({"output": ["1e3,a"], "csv": ["[a].csv"]}, ["hydra/launcher=joblib"])


@pytest.mark.parametrize(
    "line", ["k", "=1", "k=[1m,", "k=range(0)", "k=range(1e12)", "k=glob(*)", "k=range(1,5,0)"]
)
def test_malformed_and_endless_overrides_are_refused(line):
    with pytest.raises(InputError):
        parse_overrides([line])


@given(st.text("ab1.,'\"\\[]{}()=: $é-", max_size=12))
def test_any_text_parses_or_is_refused_clearly(text):
    try:
        values, _ = parse_overrides([f"k={text}"])
    except InputError as error:
        assert "k=" in str(error)
    else:
        assert values["k"]


@given(st.text("ab0.,'\"\\[]{}()=: $é-", min_size=1, max_size=12), st.sampled_from(["k", "output"]))
def test_quoted_text_comes_back_unchanged(text, key):
    (value,) = parse_overrides([override(key, text)])[0][key]
    assert str(interpolated({key: value})[key]) == text


def test_flattening_and_nesting_are_inverses():
    tree = {"arch": {"l2": {"size": 1}, "name": "x"}, "threads": [1]}
    assert nested(flattened(tree)) == tree


@pytest.mark.parametrize("line", ["sizes=1,048,576", "sizes=1,024k", "sizes=[2m,65,536,000]", "warmup=1,000"])
def test_thousands_separators_do_not_become_a_sweep(line):
    with pytest.raises(InputError, match="thousands separators"):
        parse_overrides([line])


def test_round_numbers_still_sweep_and_a_list_keeps_its_spelling():
    values, _ = parse_overrides(["a=1,100,1000", "b=001,002", "c=[1.10, 2, x]", "d='1,000'"])
    assert values == {"a": [1, 100, 1000], "b": ["001", "002"], "c": [["1.10", 2, "x"]], "d": ["1,000"]}


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from([*"019._-/emEx", "inf", "nan", "null", "True", "INF"]), min_size=1, max_size=5)
)
def test_a_plain_word_reads_as_it_would_through_hydra(parts):
    text = "".join(parts)
    assert repr(parse_overrides([f"k={text}"])[0]["k"]) == repr(_parse_grammar("k", text))
