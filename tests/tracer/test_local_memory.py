"""The tracer follows values through a thread's local memory. Each shows as the address of a constant load."""

import struct
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.paths import PACKAGE
from runner.tracer import missing_tools, tools
from support.computing_gpu import rebuild_warp

LOCAL, STACK = 2, 0xFFFC00
SUFFIXES = {1: ".U8", 2: ".U16", 4: "", 8: ".64"}
places = st.builds(
    lambda width, at: (width, at // width * width), st.sampled_from([*SUFFIXES]), st.integers(0, 15)
)
stores = st.lists(st.tuples(places, st.none() | st.integers(0, 2**32 - 32)), max_size=8)


def loaded(lines, accesses):
    """The lower 16 bits of R6 in each lane, or None. `accesses` has the offset of each local access."""
    shown = ["LOP3.LUT R6, R6, 0xffff, RZ, 0xc0, !PT", "LDC R9, c[0x4][R6]"]
    gaps, steps = rebuild_warp([*lines, *shown], [(STACK + at, LOCAL) for at in accesses], STACK)
    return None if gaps else steps[-2].event.addresses


@settings(max_examples=60)
@given(stores, places.filter(lambda place: place[0] < 4))
def test_a_load_gives_each_lane_the_bytes_last_stored_if_all_are_known(stores, load):
    lines, memory = [], [[None] * 16 for _ in range(32)]
    for (width, at), value in stores:
        lines += ["S2R R2, SR_CLOCKLO" if value is None else f"VIADD R2, R0, {value:#x}", "MOV R3, R2"]
        lines += [f"STL{SUFFIXES[width]} [R1+{at:#x}], R2"]
        for lane, own in enumerate(memory):
            own[at : at + width] = (
                [None] * width if value is None else (struct.pack("<I", value + lane) * 2)[:width]
            )
    width, at = load
    read = [own[at : at + width] for own in memory]
    expected = None if None in read[0] else tuple(int.from_bytes(bytes(own), "little") for own in read)
    assert (
        loaded([*lines, f"LDL{SUFFIXES[width]} R6, [R5]"], [*(at for (_, at), _ in stores), at]) == expected
    )


@pytest.mark.parametrize(("between", "is_known"), [("LDL R7, [R5]", True), ("ST.E [R10.64], R7", False)])
def test_a_store_through_a_generic_pointer_makes_it_unknown(between, is_known):
    values = loaded(["STL [R1], R0", between, "LDL R6, [R5]"], [0, 0, 0])
    assert values == (tuple(range(32)) if is_known else None)


@pytest.mark.skipif(bool(missing_tools()), reason="needs the trace extra")
@pytest.mark.parametrize("capability", [75, 90, 120])
def test_loaded_values_are_recorded_for_a_kernel_with_a_local_array(tmp_path, capability):
    (tmp_path / "kernels.cu").write_text("""
        extern "C" __global__ void plain(int* data) { data[1] = data[data[0]]; }
        extern "C" __global__ void array(int* data) {
            volatile int own[64];
            for (int i = 0; i < 64; ++i) own[i] = data[i];
            own[data[8]] = 1;
            data[0] = own[data[9]];
        }""")
    (tmp_path / "main.cpp").write_text("""
        #include <iostream>
        #include "cubin.h"
        int main(int, char** arguments) {
            const std::string cubin(std::istreambuf_iterator<char>(std::cin), {});
            const tracer::CubinSummary summary(cubin, std::stoi(arguments[1]));
            for (const auto& [name, extras] : summary.extras)
                if (extras.value_words) std::cout << name;
        }""")
    native = PACKAGE / "tracer/recording/native"
    subprocess.run(
        [tools.find_nvcc(), "-cubin", f"-arch=sm_{capability}", "kernels.cu"], cwd=tmp_path, check=True
    )
    subprocess.run([tools.find_compiler(), "-std=c++17", f"-I{native}", "main.cpp"], cwd=tmp_path, check=True)
    cubin = (tmp_path / "kernels.cubin").read_bytes()
    assert subprocess.check_output([tmp_path / "a.out", str(capability)], input=cubin) == b"array"
