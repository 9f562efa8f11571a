import shlex
import sys

import pandas as pd
import pytest

import runner
from support.cli import run_runner
from support.recordings import compile_program

pytestmark = pytest.mark.gpu

SCRIPT = """
import cupy
with open("runs", "a") as runs:
    runs.write("x")
source = 'extern "C" __global__ void twice(float* x) { x[blockIdx.x * 256 + threadIdx.x] *= 2; }'
values = cupy.empty(256 * 512, cupy.float32)
cupy.RawKernel(source, "twice")((512,), (256,), (values,))
cupy.cuda.Device().synchronize()
"""


@pytest.fixture
def app(tmp_path):
    from runner import tracer

    if missing := tracer.missing_tools():
        pytest.skip(missing[0])
    (tmp_path / "app.py").write_text(SCRIPT)
    return f"workload.app={shlex.quote(sys.executable)} app.py"


def test_a_program_is_traced_once_for_a_sweep(tmp_path, app):
    run_runner("workload=simulation", app, "arch.l2.size=25m,50m", "output=run", "-m", cwd=tmp_path)
    assert (tmp_path / "runs").read_text() == "x"
    rows = runner.load(tmp_path / "run")
    assert list(rows[rows.metric == "global_load_requests"]["mean"]) == [4096, 4096]


def test_the_hardware_counts_what_the_simulator_counts(tmp_path, app):
    from runner.tracer.ncu import counters

    try:
        counters.find_ncu()
    except runner.InputError as error:
        pytest.skip(str(error))
    run_runner("workload=simulation", app, "workload.validate=true", "output=run", cwd=tmp_path)
    values = runner.load(tmp_path / "run").groupby("metric")["mean"].sum()
    for metric in ("warp_instructions", "global_load_requests", "global_store_requests", "l1_read_sectors"):
        assert values[metric] == values[f"hardware_{metric}"] > 0

    again = ("workload=simulation", app, "workload.validate=true", "output=again")
    run_runner(*again, cwd=tmp_path, CUDA_VISIBLE_DEVICES="")
    assert (
        runner.load(tmp_path / "again").groupby("metric")["mean"].sum()["cycles_error"]
        == values["cycles_error"]
    )


def test_a_stall_is_traced_to_its_line_of_source(tmp_path):
    from runner import tracer

    if missing := tracer.missing_tools():
        pytest.skip(missing[0])
    program = compile_program("transpose", tmp_path, "-lineinfo")
    options = f"workload.app={program} 256", "workload.by_instruction=true", "output=run"
    assert "transpose.cu:10" in run_runner("workload=simulation", *options, cwd=tmp_path)
    rows = pd.read_parquet(next(tmp_path.glob("run/jobs/*/instructions.parquet")))
    stores = rows[rows.opcode.str.startswith("STG")]
    assert set(zip(stores.kernel_id, stores.line, strict=True)) == {(0, 10), (1, 18)}
    assert all(file.endswith("transpose.cu") for file in stores.file)
