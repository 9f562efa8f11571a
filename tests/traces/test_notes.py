from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from runner.traces import Device, Launch, Trace
from runner.traces.notes import name_launches, notes_on

IDS = st.sets(st.integers(0, 59), min_size=1)


def shown(notes, selected, stored=range(60)):
    trace = Trace(Path(), tuple(map(Launch, stored)), Device(), (), tuple(notes))
    return notes_on(trace, list(map(Launch, selected)))


@given(about=IDS, selected=IDS)
def test_a_note_is_dropped_only_if_it_is_about_no_selected_launch(about, selected):
    note = f"{name_launches(about)}: doubtful."
    if about & selected:
        assert shown([note], selected) == [note]
    elif "..." not in note:
        assert shown([note], selected) == []


def test_a_list_that_was_cut_short_may_hold_any_later_launch():
    note = f"{name_launches(range(0, 40, 2))}: doubtful."
    assert [number for number in range(27) if number % 2 and shown([note], [number])] == [25]


def test_notes_about_the_run_or_a_lost_launch_stay():
    notes = ["The program ended with status 1.", "Launch 3: not recorded to the end, and left out."]
    assert shown(notes, [0], stored=range(3)) == notes


def test_a_note_that_only_looks_like_a_list_of_launches_stays():
    notes = ["Launches 5-3: doubtful.", "Launches 1 2: doubtful."]
    assert shown(notes, [0]) == notes
