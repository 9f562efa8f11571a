"""How often a paired comparison finds a kernel that is 2% slower, and how often it alarms. Needs a GPU.

python tests/benchmarks/gate_on_gpu.py [TRIES]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.spin import copy

KEY = "workload.args.build"


def work(build):
    """A copy of 500 MiB. The slower build moves 2% more."""
    return copy((510 if build == "slower" else 500) << 20)


def main(tries):
    from runner.results.compare import compare_by
    from runner.results.run import open_run

    alarms = {"same": 0, "slower": 0}
    for _ in range(tries):
        with tempfile.TemporaryDirectory() as run:
            keys = ["workload=callable", f"workload.target={__file__}:work", f"{KEY}=same,base,slower"]
            keys += ["repeats=auto", "repeats_precision=0.5%", "repeats_seconds=45", f"paired={KEY}"]
            began = time.monotonic()
            subprocess.check_output([sys.executable, "-m", "runner", *keys, "-m", f"output={run}"])
            for build in alarms:
                result = compare_by(open_run(Path(run)), f"{KEY}=base,{build}", threshold=0.01)
                alarms[build] += result.status == 1
                row = result.table.query("metric == 'device_time'").iloc[0]
                print(f"{build}: {row.low:.4f} to {row.high:.4f} in {row.new_repeats} pairs; ", end="")
            print(f"{time.monotonic() - began:.1f} s")
    print(f"Of {tries} tries at a threshold of 1%: found {alarms['slower']}, false alarms {alarms['same']}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
