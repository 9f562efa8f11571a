import json
import runpy

import pytest

import runner
from runner.plugins.registry import PARTS
from runner.testing import AllocatorConformance
from support.cli import ROOT, run_runner
from support.memory import write_log

PADDED = """
import ctypes, runner

@runner.register_allocator("padded", device="host")
class Padded(runner.Allocator):
    def __init__(self, operations):
        super().__init__(operations)
        self.blocks = {}

    def allocate(self, size, stream):
        block = ctypes.create_string_buffer(2 * size)
        self.blocks[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def free(self, address, stream):
        del self.blocks[address]

    def reserved_bytes(self):
        return sum(map(len, self.blocks.values()))
"""


def test_a_plugin_file_adds_an_allocator_and_counts_as_the_jobs_code(tmp_path):
    (tmp_path / "broken.py").write_text(PADDED.replace('"padded"', '"halfway"') + "raise OSError('no luck')")
    (tmp_path / "twin.py").write_text(PADDED.replace('"padded"', '"libc"'))
    (tmp_path / "padded.py").write_text(PADDED)
    write_log(tmp_path / "log.csv", [("allocate", 16, 1000, 0), ("free", 16, 1000, 0)])

    def run():
        arguments = "workload=allocator", "device=host", "workload.trace=log.csv", "output=run"
        variables = {"RUNNER_PLUGINS": "broken.py:twin.py:padded.py", "PYTORCH_ALLOC_CONF": "backend:native"}
        return run_runner(*arguments, cwd=tmp_path, **variables)

    printed = run()
    assert "no luck" in printed and "libc is already registered" in printed and "Use " in printed
    peaks = runner.load(tmp_path / "run").query("metric == 'peak_reserved_bytes'").set_index("allocator")
    assert set(peaks.index) == {"libc", "padded"} and peaks.loc["padded", "mean"] == 2000
    status = json.loads(next(tmp_path.glob("run/jobs/*/status.json")).read_text())
    assert status["environment"]["variables"]["PYTORCH_ALLOC_CONF"] == "backend:native"
    (tmp_path / "padded.py").write_text(PADDED.replace("2 * size", "3 * size"))
    assert "the plugin" in run().partition("Resuming")[2]


def test_a_bad_registration_is_named():
    for name in ("all", "Mine", "a,b"):
        with pytest.raises(ValueError, match="cannot be named"):
            runner.register_allocator(name)
    with pytest.raises(TypeError, match="lacks allocate, free, reserved_bytes"):
        runner.register_allocator("empty")(type("Empty", (runner.Allocator,), {}))
    with pytest.raises(TypeError, match="subclass"):
        runner.register_allocator("plain")(object)


@pytest.mark.gpu
class TestTheExample(AllocatorConformance):
    name = "buckets"

    @pytest.fixture(autouse=True)
    def registered(self):
        runpy.run_path(ROOT / "experiments/allocator_plugin.py")
        yield
        del PARTS["allocator", "buckets"]
