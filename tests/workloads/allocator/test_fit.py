import shlex
from xml.etree import ElementTree

import pytest

import runner
from runner.plugins.job import Job
from runner.results.report import Report
from runner.results.report.charts import Bars
from runner.results.run import open_run
from runner.simulator.presets import load_arch
from runner.workloads.allocator import allocator
from runner.workloads.allocator.options import Options
from support.cli import run_runner
from support.memory import Outcome, run_allocator, write_log
from support.toy_torch import MIB, OutOfMemory, ToyTorch

EXPANDABLE = "expandable_segments:True"


@pytest.fixture
def fit(tmp_path):
    def fit(trace, **options):
        outcome = Outcome()
        trace = trace.dump(tmp_path / "snapshot.pickle") if isinstance(trace, ToyTorch) else trace
        job = Job(runner.Settings(), outcome.status, outcome, tmp_path, None, (), lambda *_: None)
        allocator(Options("fit", trace=trace, **options), job)
        parts = outcome.status.answer
        outcome.text = " ".join(part["text"] for part in parts if part["kind"] == "sentence")
        outcome.holders = {
            part["row"]: part["cells"]["live"] for part in parts if part["text"].startswith("What holds")
        }
        return outcome

    return fit


def fragmenting(capacity=None, settings="default"):
    """A 20 MiB block pins a 200 MiB segment, and then 190 MiB are asked for."""
    torch = ToyTorch(settings, capacity)
    torch.free(torch.allocate(200 * MIB, line=10))
    torch.allocate(20 * MIB, line=11)
    try:
        torch.allocate(190 * MIB, line=12)
    except OutOfMemory:
        assert capacity
    return torch


def test_a_failure_gets_its_request_its_line_its_cause_and_the_remedy(fit):
    outcome = fit(fragmenting(), capacity="380m")
    assert outcome.value("out_of_memory", settings="default") == 1
    assert outcome.value("out_of_memory_event", settings="default") == 4
    assert outcome.value("minimum_capacity_bytes", settings="default") == 390 * MIB
    assert outcome.value("out_of_memory", settings=EXPANDABLE) == 0
    for part in (
        "does not fit in 380 MiB",
        "190 MiB, from train.py:12 (step)",
        "fragmentation",
        "180 MiB is free",
    ):
        assert part in outcome.text
    assert f"export PYTORCH_CUDA_ALLOC_CONF={EXPANDABLE}" in outcome.text
    assert outcome.holders == {"train.py:12 (step)": "190 MiB", "train.py:11 (step)": "20 MiB"}


def test_live_memory_is_told_from_fragmentation(fit):
    text = fit(fragmenting(), capacity="205m").text
    assert (
        "The cause is live memory: its tensors alone need 210 MiB" in text and "None of the settings" in text
    )


def test_a_recording_that_ends_in_a_failure_is_no_success(fit):
    outcome = fit(fragmenting(300 * MIB))
    assert outcome.value("out_of_memory", settings="default", capacity_bytes=200 * MIB) == 1
    assert outcome.value("peak_reserved_bytes", settings="default") == 200 * MIB
    assert "rest of the program is unknown" in outcome.text
    assert outcome.holders["the failed request, from train.py:12 (step)"] == "190 MiB"
    outcome = fit(fragmenting(300 * MIB), capacity="unlimited", settings="default")
    assert (
        outcome.value("peak_reserved_bytes") == 390 * MIB and "rest of the program is unknown" in outcome.text
    )


def test_the_failed_request_counts_as_live_wherever_the_peak_is_told(fit):
    outcome = fit(fragmenting(300 * MIB), capacity="unlimited", settings="default")
    assert outcome.value("peak_live_bytes") == 210 * MIB and "for 210 MiB of live memory" in outcome.text


def test_a_larger_card_is_also_told_why_the_recording_failed(fit):
    torch = ToyTorch("default", 400 * MIB)
    torch.free(torch.allocate(300 * MIB))
    torch.allocate(20 * MIB)
    with pytest.raises(OutOfMemory):
        torch.allocate(290 * MIB, line=12)
    text = fit(torch, capacity="1g", settings="default").text
    assert "fits in 1 GiB" in text and "itself failed in 300 MiB" in text and "train.py:12" in text
    # 310 MiB is more than it ever held but less than its cap, which no snapshot tells.
    assert "unless the run was allowed the 310 MiB" in text
    assert "The cause is fragmentation" in fit(torch, capacity="400m", settings="default").text


@pytest.mark.parametrize(("capacity", "told"), [("24g", True), ("26g", False), ("23800m", False)])
def test_a_size_is_not_mistaken_for_a_card(fit, capacity, told):
    torch = ToyTorch("default", None)
    torch.allocate(23 << 30)
    text = fit(torch, capacity=capacity, settings="default").text
    assert "It fits" in text and ("A card of" in text) == ("about 22 GiB" in text) == told


def test_advice_to_collect_garbage_names_the_call_that_it_needs(fit):
    text = fit(fragmenting(), settings="garbage_collection_threshold:0.8").text
    assert "After torch.cuda.set_per_process_memory_fraction(), to run it so: export" in text


def test_an_rmm_log_keeps_its_failed_request_and_a_replay_warns_of_it(fit, tmp_path):
    events = [("allocate", 16, 30 * MIB, 0), ("allocate failure", 0, 50 * MIB, 0)]
    log = write_log(tmp_path / "rmm.csv", events)
    assert fit(log, capacity="60m", settings="default").value("out_of_memory_event") == 2
    (warning,) = run_allocator("host", trace=log).status.warnings
    assert "ran out of memory at event 2, asking for 50 MiB" in warning


def test_the_recordings_own_settings_come_first(fit):
    outcome = fit(fragmenting(settings="max_split_size_mb:64"))
    assert [row["settings"] for row in outcome.find("retries")][:2] == ["max_split_size_mb:64", "default"]


def test_the_line_to_export_is_one_word_to_a_shell(fit):
    settings = "roundup_power2_divisions:[256:1,>:4]"
    line = fit(fragmenting(), settings=settings).status.answer[2]["text"].partition("export ")[2]
    assert shlex.split(line) == [f"PYTORCH_CUDA_ALLOC_CONF={settings}"] and "'" in line


def test_a_card_is_its_memory_less_the_context(fit):
    outcome = fit("gpt2-train", capacity="rtx3070", settings="default")
    assert outcome.value("out_of_memory", capacity_bytes=load_arch("rtx3070").dram.size - (1 << 30)) == 1
    assert "less 1 GiB for the context" in outcome.text


@pytest.mark.parametrize(("name", "peak"), [("gpt2-train", 11_941_183_488), ("llama-decode", 1_728_053_248)])
def test_a_shipped_log_gives_what_pytorch_reserved(fit, tmp_path, name, peak):
    assert fit(name, settings="default").value("peak_reserved_bytes") == peak
    assert "reserved: default" in "".join(ElementTree.parse(tmp_path / "memory.svg").getroot().itertext())


def test_a_recording_that_the_model_cannot_reproduce_is_flagged(fit):
    torch = fragmenting(settings="max_split_size_mb:64")
    torch.text = "default"  # as when a program changes its settings while it runs
    assert any("does not reproduce" in warning for warning in fit(torch, settings="default").status.warnings)


def test_the_allocators_variable_is_not_silently_ignored(fit, monkeypatch, tmp_path):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", EXPANDABLE)
    log = write_log(tmp_path / "rmm.csv", [("allocate", 16, 100, 0)])
    for outcome in (fit(log, settings="default"), run_allocator("host", trace=log)):
        assert any("PYTORCH_CUDA_ALLOC_CONF is set" in warning for warning in outcome.status.warnings)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"scenario": "random", "capacity": "1g"}, "capacity does not apply to workload.scenario=random"),
        ({"settings": "default"}, "settings does not apply"),
        ({"scenario": "fit", "capacity": 24}, "leave out g"),
        ({"scenario": "fit", "capacity": "h10"}, "Did you mean h100"),
        ({"scenario": "fit", "capacity": "-1g"}, "negative"),
        ({"scenario": "fit", "settings": []}, "from 1 to"),
        ({"scenario": "fit", "settings": "backend:cudaMallocAsync"}, "cudaMallocAsync is not modelled"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(runner.InputError, match=cause):
        Options(**options)


def test_a_sweep_of_capacities_needs_no_device_and_labels_its_rows(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_LAUNCH_BLOCKING", "1")
    trace = fragmenting().dump(tmp_path / "snapshot.pickle")
    settings = f"workload.settings=[default,'{EXPANDABLE},max_split_size_mb:512']"
    arguments = "workload=allocator", "workload.scenario=fit", f"workload.trace={trace}", settings
    printed = run_runner(*arguments, "workload.capacity=380m,1g", "output=run", "-m", cwd=tmp_path)
    assert "CUDA_LAUNCH_BLOCKING" not in printed  # a doubt about times, and nothing was timed
    assert "It does not fit in 380 MiB" in printed and "It fits in 1 GiB" in printed
    assert printed.index("It fits in 1 GiB") < printed.index("smallest safe") < printed.index("By settings")
    rows = runner.load(tmp_path / "run").query("metric == 'out_of_memory'")
    assert set(rows.basis) == {"modelled"} and rows.device.isna().all() and len(rows) == 4
    assert rows.query("mean == 1")[["settings", "capacity_bytes"]].values.tolist() == [["default", 380 * MIB]]
    (section,) = Report([open_run(tmp_path / "run")]).sections
    bars = [chart for gallery in section.galleries for chart in gallery.charts if isinstance(chart, Bars)]
    assert bars and not any(chart.marks_best for chart in bars)  # the answer says which is best
