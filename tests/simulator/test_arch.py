import pytest

from runner.errors import InputError
from runner.paths import CONF
from runner.simulator import PRESETS, choose_preset, load_arch


def test_every_preset_is_listed_with_its_compute_capability():
    files = {path.stem for path in (CONF / "arch").glob("*.yaml")}
    assert {name: load_arch(name).compute_capability for name in files} == PRESETS


def test_a_file_inherits_from_a_preset_and_overrides_come_last(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text("defaults: [h200, _self_]\nl2: {size: 30m, ways: 8}\n")
    arch = load_arch(path, {"l2.size": "25m"})
    assert (arch.l2.size, arch.l2.ways, arch.sm.count, arch.name) == (25 << 20, 8, 132, "H200")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("sm.count", 0),
        ("sm.scheduler", "fastest"),
        ("sm.max_threads", 10**6),
        ("l1.size", "1k"),
        ("l2.size", "1k"),
        ("l2.size", "1t"),
        ("l2.slices", 81),
        ("l2.fetch_size", 96),
        ("l2.sise", "1m"),
        ("dram.efficiency", 1.5),
        ("dram.refresh_cycles", 4000),
        ("dram.gb_per_second", float("nan")),
        ("shared.carve_outs", "big"),
    ],
)
def test_an_impossible_value_is_refused_by_its_key(key, value):
    with pytest.raises(InputError, match=f"arch.{key}"):
        load_arch("h100", {key: value})


@pytest.mark.parametrize("text", ["", "[1, 2]", "a: [", "defaults: 3", "defaults: [{path}]", "name: only"])
def test_a_bad_file_is_refused(tmp_path, text):
    path = tmp_path / "bad.yaml"
    path.write_text(text.format(path=path))
    with pytest.raises(InputError, match=r"bad\.yaml|arch\."):
        load_arch(path)


@pytest.mark.parametrize(
    ("capability", "name", "preset"),
    [
        (90, "NVIDIA H200", "h200"),
        (90, "NVIDIA H100 80GB HBM3", "h100"),
        (90, "", "h100"),
        (90, "NVIDIA H100 PCIe", "h100_pcie"),
        (89, "NVIDIA GeForce RTX 4090", "rtx4090"),
        (89, "NVIDIA GeForce RTX 4070", "rtx4090"),
        (89, "NVIDIA L4", "l4"),
        (89, "NVIDIA L40S", "l40s"),
        (103, "NVIDIA B300 SXM6 AC", "b200"),
        (70, "Tesla V100-PCIE-32GB", "v100_pcie"),
        (61, "GeForce GTX 1080", "gtx1080"),
        (86, "NVIDIA RTX A1000", "rtx3070"),
        (80, None, "a100"),
        (75, None, "t4"),
        (52, "GeForce GTX TITAN X", "titanx"),
        (120, None, "rtx5090"),
        (None, None, "h100"),
    ],
)
def test_the_preset_follows_the_recording_gpu(capability, name, preset):
    assert choose_preset(capability, name) == preset


def test_with_nothing_else_known_the_number_of_sms_decides():
    assert choose_preset(0, "", 20) == "titanx"


def test_a_size_out_of_range_is_given_with_units():
    with pytest.raises(InputError, match=r"arch\.l2\.size is 25 B\. It must be from 128 B to 1 GiB"):
        load_arch("h100", {"l2.size": 25})
