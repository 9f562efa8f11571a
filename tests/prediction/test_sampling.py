from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from runner.prediction.groups import group_launches, unmatched_groups
from runner.prediction.sampling import blocks_to_trace, plan_samples
from runner.simulator import load_arch
from runner.traces import Kernel
from support.timelines import in_a_row

ARCH = load_arch("h100")


def kernel(name, blocks=1000, threads=256, **resources):
    return Kernel(name, (blocks, 1, 1), (threads, 1, 1), mangled_name=name, **resources)


LAUNCHES = st.lists(
    st.tuples(
        st.builds(kernel, st.sampled_from("abc"), st.sampled_from([1, 132, 90_000])), st.floats(1, 2000)
    ),
    min_size=1,
    max_size=40,
)


def test_launches_of_one_shape_are_told_apart_by_their_durations():
    timeline = in_a_row([(kernel("a"), time) for time in (10, 50, 11, 52)] + [(kernel("a", 5), 10)])
    assert [group.launches for group in group_launches(timeline)] == [[1, 3], [0, 2], [4]]


@given(LAUNCHES, st.booleans())
def test_the_samples_cover_nearly_all_the_time_and_can_be_found_again(launches, warmed):
    timeline = in_a_row(launches, warmed=warmed)
    picks, samples = plan_samples(timeline, ARCH)
    groups = group_launches(timeline)
    assert sorted(launch for group in groups for launch in group.launches) == timeline.launches
    covered = sum(group.nanoseconds for group in groups if set(group.launches) & set(samples))
    assert covered >= 0.99 * sum(group.nanoseconds for group in groups)
    assert set(samples) <= {pick.id for pick in picks}
    for pick in picks:
        alike = [number for number, (other, _) in enumerate(launches) if other == pick.kernel]
        assert alike[pick.occurrence] == pick.id and 1 <= pick.blocks <= pick.kernel.block_count


def test_ten_times_the_layers_are_traced_no_more():
    layer = [(kernel("norm"), 20), (kernel("product", 132), 300), (kernel("add"), 8)]
    few, many = (plan_samples(in_a_row(layer * count), ARCH) for count in (10, 100))
    assert len(few.picks) == len(many.picks) <= 12


def test_a_sample_comes_with_the_launches_that_warm_its_l2():
    timeline = in_a_row(
        [(kernel("tiny"), 2)] * 3 + [(kernel("long"), 100), (kernel("user"), 5000)], warmed=False
    )
    assert {3, 4} <= {pick.id for pick in plan_samples(timeline, ARCH).picks}


def test_a_collective_is_never_traced():
    timeline = in_a_row([(kernel("ncclDevKernel_AllReduce"), 50), (kernel("add"), 10)])
    assert [pick.id for pick in plan_samples(timeline, ARCH).picks] == [1]


@pytest.mark.parametrize(
    ("shape", "microseconds", "blocks"),
    [
        (kernel("short", 50_000), 100, 50_000),
        (kernel("many_waves", 105_600), 1000, 8 * 8 * 132),
        (kernel("persistent", 132, shared_bytes=200_000), 330, 32),
        (replace(kernel("clusters", 128, shared_bytes=200_000), cluster=(8, 1, 1)), 10_000, 16),
    ],
)
def test_a_long_launch_is_cut_to_whole_waves_or_to_some_sms(shape, microseconds, blocks):
    assert blocks_to_trace(shape, microseconds * 1000, ARCH) == blocks


def test_what_the_second_run_did_not_repeat_is_counted_by_time():
    timeline = in_a_row([(kernel("a"), 30), (kernel("b"), 10), (kernel("b"), 10), (kernel("c"), 50)])
    groups, share = unmatched_groups(timeline, planned=[0, 1, 2], traced=[2])
    assert ([group.kernel.name for group in groups], share) == (["a"], 0.3)
