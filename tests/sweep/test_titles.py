import pytest

from runner.paths import EXPERIMENTS
from runner.plugins.discovery import load_plugins
from runner.sweep.plan import make_plan


@pytest.mark.parametrize(
    ("title", "words", "is_kept"),
    [
        ("Is GPT-2 slow?", [], True),
        ("Is GPT-2 slow?", ["workload.trace=gpt2-train"], True),
        ("Is GPT-2 slow?", ["workload.trace=llama-decode"], False),
        ("Is this trace slow?", ["workload.trace=llama-decode"], True),
    ],
)
@pytest.mark.parametrize("setting", ["workload.trace: gpt2-train", "grids: [{workload.trace: [gpt2-train]}]"])
def test_a_title_never_names_a_program_that_was_replaced(tmp_path, setting, title, words, is_kept):
    load_plugins()
    study = tmp_path / "study.yaml"
    study.write_text(f"title: {title}\nworkload: allocator\nworkload.scenario: replay\n{setting}\n")
    assert make_plan([f"experiment={study}", "device=host", *words]).title == (title if is_kept else None)


def test_the_shipped_allocator_study_keeps_its_title_for_any_program():
    load_plugins()
    log = EXPERIMENTS / "allocations" / "llama-decode.csv.gz"
    title = make_plan(["experiment=allocators", "device=host", f"workload.trace={log}"]).title
    assert title == "Which allocator suits this program?"
