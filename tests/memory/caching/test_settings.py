import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.memory.caching.settings import DEFAULT, AllocatorSettings, parse_settings, recorded_settings

counts = st.sampled_from([0, 2, 4, 16])
any_settings = st.builds(
    AllocatorSettings,
    st.booleans(),
    st.integers(11, 40),
    st.none() | st.integers(40, 9999),
    st.none() | st.integers(40, 9999),
    st.tuples(*[counts] * 16) | counts.map(lambda count: (count,) * 16),
    st.none() | st.floats(1e-6, 0.999),
)


@given(any_settings)
def test_what_is_written_reads_back(settings):
    assert parse_settings(str(settings)) == settings


@given(st.lists(st.sampled_from([*"[]:,> 0148.", "roundup_power2_divisions:", "max_split_size_mb:", "True"])))
def test_any_text_is_read_or_explained(parts):
    try:
        settings = parse_settings("".join(parts))
    except ValueError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert len(settings.roundup_power2_divisions) == 16


@pytest.mark.parametrize("text", ["", "default", "backend:native", " expandable_segments : False ,"])
def test_spellings_of_the_default(text):
    assert parse_settings(text) == DEFAULT


def test_divisions_by_size():
    found = parse_settings("roundup_power2_divisions:[4:2,16:8,>:4]").roundup_power2_divisions
    assert found == (2, 2, 2, 0, 8, *[4] * 11)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("backend:cudaMallocAsync", "backend:cudaMallocAsync is not modelled"),
        ("per_process_memory_fraction:0.5", "workload.capacity"),
        ("pinned_num_register_threads:8", "pinned_num_register_threads is not modelled"),
        ("expandable_segment:True", "Did you mean expandable_segments"),
        ("expandable_segments:true", "True or False"),
        ("expandable_segments=True", "KEY:VALUE"),
        ("max_split_size_mb:19", "at least 20"),
        ("max_split_size_mb:128,max_split_size_mb:64", "set twice"),
        ("garbage_collection_threshold:80", "between 0 and 1"),
        ("roundup_power2_divisions:3", "powers of two"),
        ("roundup_power2_divisions:[3:2]", "powers of two"),
    ],
)
def test_refusals(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_settings(text)


def test_a_recordings_settings_come_from_its_fields_and_its_text():
    recorded = {
        "PYTORCH_CUDA_ALLOC_CONF": "max_non_split_rounding_mb:64,pinned_num_register_threads:8,new_key:1",
        "max_split_size": 128 << 20,
        "garbage_collection_threshold": 0.5,
        "roundup_power2_divisions": {str(1 << power): 4 for power in range(16)},
    }
    found = recorded_settings(recorded, expandable=False)
    assert str(found) == (
        "max_split_size_mb:128,max_non_split_rounding_mb:64,roundup_power2_divisions:4,"
        "garbage_collection_threshold:0.5"
    )
    assert found.left_out == ("new_key",)
