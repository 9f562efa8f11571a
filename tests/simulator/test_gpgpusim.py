"""Importing a configuration of GPGPU-Sim."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import InputError
from runner.simulator import load_arch
from support.cli import run_runner

# An invented GPU, whose figures are all unlike its base's.
CONFIG = """
# -gpgpu_n_clusters 1
-gpgpu_compute_capability_major 7
-gpgpu_compute_capability_minor 5
-gpgpu_ptx_sim_mode 0
-gpgpu_kernel_launch_latency  700
-gpgpu_n_clusters 6\t
-gpgpu_n_cores_per_cluster 2
-gpgpu_n_mem 8 -gpgpu_n_sub_partition_per_mchannel 2
-gpgpu_clock_domains 1000.0:2000.0:500:2500
-gpgpu_shader_core_pipeline 1536:32
-gpgpu_num_sched_per_core 2
-gpgpu_scheduler lrr
-gpgpu_num_sfu_units 1
-ptx_opcode_latency_int 5,13,4,7,145
-ptx_opcode_initiation_sfu 4
-ptx_opcode_latency_dp 30,30,30,30,330
-trace_opcode_latency_initiation_dp 40,16
-gpgpu_adaptive_cache_config 1
-gpgpu_shmem_option 0,16,48
-gpgpu_unified_l1d_size 80
-gpgpu_cache:dl1 S:4:128:64,F:T:m:N:L,A:96:8,16:0,32
-gpgpu_cache:dl2 S:32:128:8,L:B:m:L:P,A:48:4,32:0,64  # used to be 128:4
-gpgpu_l2_rop_latency 151
-icnt_flit_size 40
-dram_latency 90
-gpgpu_dram_buswidth 2
-dram_data_command_freq_ratio 4
-gpgpu_dram_timing_opt "nbk=8:CCD=1:RRD=10:RCD=20:RAS=28:RP=30:RC=100:
                        CL=25:WL=2"
-gpgpu_num_reg_banks 16
-visualizer_enabled 0
"""
EXPECTED = {
    "validated": False,
    "compute_capability": 75,
    "clock_mhz": 1000,
    "launch.latency": 700,
    "sm.count": 12,
    "sm.max_threads": 1536,
    "sm.max_blocks": 16,  # Turing's
    "sm.sub_cores": 2,
    "sm.scheduler": "lrr",
    "pipelines.integer.latency": 5,
    "pipelines.integer_multiply.latency": 7,
    "pipelines.special.interval": 8,
    "pipelines.fp64.latency": 40,
    "pipelines.fp64.interval": 16,
    "shared.carve_outs": "0 16 48",
    "l1.size": 80 << 10,
    "l1.miss_queue": 96,
    "l1.replacement": "fifo",
    "l1.write_policy": "no_allocate",
    "interconnect.reply_bytes_per_cycle": 64,
    "l2.slices": 16,
    "l2.size": 512 << 10,
    "l2.ways": 8,
    "l2.bytes_per_cycle": 32,
    "l2.request_interval": 2,
    "dram.channels": 8,
    "dram.gb_per_second": 160,
    "dram.banks": 8,
    "dram.latency": 100,
    "dram.row_miss_latency": 20,
    "dram.row_cycle": 40,
    "dram.activate_interval": 4,
    "board.tensor_clock_mhz": 0,
}


def imported(folder, text, encoding="utf-8"):
    (folder / "gpgpusim.config").write_text(text, encoding)
    return load_arch(folder / "gpgpusim.config")


@pytest.mark.parametrize(("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-16")])
def test_what_is_carried_over(tmp_path, ending, encoding):
    arch = imported(tmp_path, CONFIG.replace("\n", ending), encoding)
    assert {key: arch.parameters()[key] for key in EXPECTED} == EXPECTED
    assert 2 * arch.interconnect.latency + arch.l2.latency == 151


def test_what_is_not_is_listed(tmp_path):
    caveat = imported(tmp_path, CONFIG + "-gpgpu_scheduler two_level_active:6:0:1 -of_a_fork 1").caveat
    for named in (
        "arch=t4",
        "-gpgpu_num_reg_banks",
        "-of_a_fork",
        "-gpgpu_scheduler",
        "hash of -gpgpu_cache:dl2",
    ):
        assert named in caveat
    for unnamed in ("n_clusters", "visualizer", "ptx_sim_mode"):
        assert unnamed not in caveat


def test_an_l1_apart_from_shared_memory(tmp_path):
    arch = imported(
        tmp_path, CONFIG + "-gpgpu_adaptive_cache_config 0 -gpgpu_shmem_size 49152 -gmem_skip_L1D 1"
    )
    assert (arch.l1.unified, arch.l1.cache_global) == (False, False)
    assert (arch.l1.size, arch.l1.ways, arch.carve_outs()) == (32 << 10, 64, [48 << 10])


def test_a_cache_as_version_3_writes_it(tmp_path):
    arch = imported(tmp_path, CONFIG + "-gpgpu_cache:dl2 64:128:8,L:B:m:W,A:32:4,4")
    assert (arch.l2.size, arch.l2.fetch_size, arch.l2.set_hash) == (1 << 20, 128, "linear")
    assert "line size" in arch.caveat


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-trace_opcode_latency_initiation_int 2,2", "lacks -gpgpu_n_clusters"),
        ("topology = fly;", "not a GPGPU-Sim configuration"),
        (CONFIG + "-gpgpu_n_mem many", "-gpgpu_n_mem is 'many'"),
        (CONFIG + "-gpgpu_clock_domains 0:1:1:1", "should be above 0"),
        (CONFIG + "-gpgpu_clock_domains 1000", "should be 4 numbers"),
        (CONFIG + "-gpgpu_cache:dl2 64:128:8", "-gpgpu_cache:dl2 is '64:128:8'"),
        (CONFIG + "-gpgpu_n_clusters 0", "arch.sm.count is 0"),
    ],
)
def test_a_bad_file_is_refused_by_its_option(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path, text)


@settings(max_examples=60)
@given(
    st.sampled_from([word for word in CONFIG.split() if word.startswith("-")]),
    st.text('0129.:,="-SN \n#', max_size=20),
)
def test_any_value_imports_or_is_refused(tmp_path_factory, option, value):
    with suppress(InputError):
        assert not imported(tmp_path_factory.getbasetemp(), f"{CONFIG}{option} {value}").validated


def test_the_command_line_takes_it_with_overrides_and_warns(tmp_path):
    (tmp_path / "gpgpusim.config").write_text(CONFIG)
    command = ["workload=simulation", "workload.trace=reduction", "arch=gpgpusim.config", "arch.l2.size=1m"]
    assert "Not carried over:" in " ".join(run_runner(*command, cwd=tmp_path).split())
