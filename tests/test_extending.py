"""Follows docs/extending.md in a copy of the project. The engine alone is built, unoptimised."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import runner
from support.cli import ROOT, environment
from support.simulate import build

nanobind = pytest.importorskip("nanobind")

PAGE = (ROOT / "docs/extending.md").read_text()


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def make_the_pages_edits(clone):
    """Leaves alone what a reader has already done in this checkout."""
    [policy], [place] = blocks("cpp"), re.findall(r"Save it as `(.*?)`", PAGE)
    (clone / place).write_text(policy)
    for edit in re.split(r"^--- ", "".join(blocks("diff")), flags=re.MULTILINE)[1:]:
        name, *lines = edit.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
        file = clone / name.strip()
        if new in file.read_text():
            continue
        assert file.read_text().count(old) == 1, f"docs/extending.md quotes a line that {name} has lost"
        file.write_text(file.read_text().replace(old, new))


def build_engine(package):
    native, bindings = package / "simulator/native", Path(nanobind.include_dir()).parent
    sources = [*native.glob("*.cpp"), *native.glob("policies/*.cpp"), bindings / "src/nb_combined.cpp"]
    (package / "all.cpp").write_text("".join(f'#include "{source}"\n' for source in sorted(sources)))
    includes = sysconfig.get_path("include"), bindings / "include", bindings / "ext/robin_map/include"
    flags = ["-std=c++17", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden"]
    flags += [f"-I{folder}" for folder in includes]
    subprocess.run(["c++", *flags, "all.cpp", "-o", "_engine.so"], cwd=package, check=True)


def two_lines_for_each_warp(warp):
    warp.op("LDG.E.64", "R2", "R4", address=0x7F0000000000 + 256 * warp.index)
    warp.op("FADD", "R3", "R2")


def test_a_policy_a_metric_and_a_parameter_reach_the_results(tmp_path):
    shutil.copytree(ROOT / "runner", tmp_path / "runner", ignore=shutil.ignore_patterns("*.so"))
    for name in ("conf", "experiments"):
        (tmp_path / name).symlink_to(ROOT / name)
    make_the_pages_edits(tmp_path)
    build_engine(tmp_path / "runner")

    build(tmp_path / "trace", two_lines_for_each_warp, block=1024)
    study = ["simulate", "trace", "arch.l2.replacement=drrip", "arch=v100", "output=run", "-m"]
    study += ["arch.policies.drrip.leader_spacing=2,1024", "arch.l1.ecc_latency=0,50"]
    # -S keeps an editable installation from putting the checkout in the copy's place.
    variables = environment(PYTHONPATH=":".join(sys.path))
    subprocess.run([sys.executable, "-S", "-m", "runner", *study], cwd=tmp_path, env=variables, check=True)

    rows = runner.load(tmp_path / "run")
    keys = ["metric", "arch.policies.drrip.leader_spacing", "arch.l1.ecc_latency"]
    values = rows.groupby(keys, observed=True)["mean"].sum()
    assert values["l2_drrip_brrip_fills", 2, 0] > 0
    assert values["l2_drrip_brrip_fills", 2, 0] != values["l2_drrip_brrip_fills", 1024, 0]
    assert values["cycles", 2, 50] > values["cycles", 2, 0]
    assert values["split_requests", 2, 0] == 32
