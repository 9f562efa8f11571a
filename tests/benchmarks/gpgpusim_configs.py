"""Cycles on an imported GPGPU-Sim configuration, against a preset's: PRESET CONFIG TRACE...

The second figure is with the preset's launch latency.
"""

import sys
from pathlib import Path

from runner.simulator import load_arch
from runner.traces import open_trace

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.simulate import replay


def main(name, config, *folders):
    preset = load_arch(name)
    aligned = {"launch.latency": preset.launch.latency}
    archs = (preset, load_arch(config), load_arch(config, aligned))
    for folder in folders:
        trace = open_trace(folder)
        ours, *theirs = (sum(result.metrics["cycles"] for result in replay(trace, arch)) for arch in archs)
        print(f"{Path(folder).name:28} {ours:10,.0f}", *(f"{cycles / ours - 1:+8.1%}" for cycles in theirs))


if __name__ == "__main__":
    main(*sys.argv[1:])
