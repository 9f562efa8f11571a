"""A value gets the same result, or the same refusal, wherever it is written."""

from pathlib import Path

import pytest

import runner
from runner.errors import InputError
from runner.simulator import load_arch
from runner.sweep.plan import make_plan
from support.cli import run_runner

WAYS = ["preset=mine", "preset=conf/preset/mine.yaml", "experiment=conf/preset/mine.yaml"]
ALIASES = "".join(f"a{i}: &a{i} [{','.join([f'*a{i - 1}' if i else '1'] * 9)}]\n" for i in range(10))
CHAIN = "a0: &a0 []\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(2000))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for group in ("preset", "arch"):
        Path("conf", group).mkdir(parents=True)


def plan(*lines, multirun=True):
    return make_plan(lines, multirun, [Path("conf")])


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("saved", "iters"),
    [
        (b"iters: 010\n", 10),
        (b"iters: 1e3\nsizes: [1,100, 048]\n", 1000),
        ("# µs\niters: 7\n".encode("cp1252"), 7),
        ("# µs\r\niters: 7\r\n".encode("utf-16"), 7),
        (b"warmup: &n 3  # not [1,000]\n<<: {iters: 9}\niters: *n\n", 3),
    ],
)
def test_a_file_reads_the_same_however_it_is_named(way, saved, iters):
    Path("conf/preset/mine.yaml").write_bytes(saved)
    assert plan("device=host", way).jobs[0].config["iters"] == iters


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sizes: [1,048,576]", "thousands separators"),
        ("{iters: 1,000}", "thousands separators"),
        ("iters: 1,000", "may mean 1000"),
        ("iters: 1.000", "may mean 1000"),
        ("sizes: [2.000]", "may mean 2000"),
        ("iters: 0x10", "whole number"),
        ("iters: 1:30", "whole number"),
        ("workload: {chunk: 2m}\nworkload.chunk: 4m", "line 2: workload.chunk is set twice"),
        (ALIASES, "aliases expand"),
        (f"a: &a {'x' * 100_000}\nb: [{'*a,' * 100}]", "aliases expand"),
        (CHAIN, "nesting depth"),
        ("a: " + "[" * 500_000, "nesting depth"),
        ("k" * 600 + ": 1", "key is longer"),
        ("#" * (1 << 21), "1 MiB"),
    ],
    ids=lambda text: text[:20],
)
def test_a_file_is_refused_the_same_however_it_is_named(way, text, message):
    Path("conf/preset/mine.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        plan("device=host", way)


@pytest.mark.parametrize("line", ["iters=1.000", "iters=1.000,2", "sizes=[1.000]", "repeats=1.000"])
def test_a_point_that_may_separate_thousands_is_refused_on_the_command_line(line):
    with pytest.raises(InputError, match="may mean 1000"):
        plan("device=host", line)


def test_a_fraction_with_three_digits_is_still_one():
    (job,) = plan("device=host", "timeout=1.500", "sizes=1.500k").jobs
    assert (job.timeout, job.config["sizes"]) == (1.5, [1536])


@pytest.mark.parametrize(
    "size_of",
    [
        lambda: plan("workload=simulation", "arch=mine").jobs[0].config["arch.l2.size"],
        lambda: plan("workload=simulation", "arch=conf/arch/mine.yaml").jobs[0].config["arch.l2.size"],
        lambda: load_arch("conf/arch/mine.yaml").l2.size,
    ],
)
def test_an_arch_takes_either_spelling_of_a_key_but_not_both(size_of):
    Path("conf/arch/mine.yaml").write_text("defaults: [h100, _self_]\nl2.size: 40m\nl2: {ways: 016}\n")
    assert size_of() == 40 << 20
    Path("conf/arch/mine.yaml").write_text("defaults: [h100, _self_]\nl2: {size: 25m}\nl2.size: 40m\n")
    with pytest.raises(InputError, match=r"l2\.size is set twice"):
        size_of()


def test_a_child_overrides_its_parent_whichever_spelling_each_uses():
    Path("conf/arch/parent.yaml").write_text("defaults: [h100, _self_]\nl2.size: 40m\n")
    Path("conf/arch/mine.yaml").write_text("defaults: [parent, _self_]\nl2: {size: 25m}\n")
    jobs = plan("workload=simulation", "arch=mine,conf/arch/mine.yaml").jobs
    assert [job.config["arch.l2.size"] for job in jobs] == [25 << 20] * 2


@pytest.mark.parametrize("key", ["csv", "output"])
def test_a_key_of_the_run_follows_a_key_that_is_set_and_refuses_one_that_is_swept(key):
    line = key + "=t${threads}-${iters}-${workload}"
    options = plan("device=host", "threads=4", "preset=quick", "sizes=1m,2m", line).options
    assert getattr(options, key).name == "t4-20-vmm"
    with pytest.raises(InputError, match="depends on threads"):
        plan("device=host", "threads=1,2", line)


def test_a_path_with_a_comma_is_no_sweep():
    Path("a,b.yaml").write_text("iters: 7")
    Path("1,2").mkdir()
    assert plan("device=host", "preset=a,b.yaml", multirun=False).jobs[0].config["iters"] == 7
    assert len(plan("device=host", "threads=1,2").jobs) == 2


def test_a_percent_sign_in_the_output_survives_submitit():
    run_runner(
        "device=host", "sizes=1m", "iters=2", "hydra/launcher=submitit_local", "output=run_%j", cwd="."
    )
    assert len(runner.load("run_%j")) == 9
    assert sorted(path.name for path in Path().iterdir()) == ["conf", "run_%j"]
