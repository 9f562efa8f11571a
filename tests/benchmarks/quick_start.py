"""The smallest simulation as a whole command, in alternating rounds with another installation.

python tests/benchmarks/quick_start.py PYTHON [--rounds 15]
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from support.usage import Usage, measure

COMMAND = ("workload=simulation", "workload.trace=vector_add")


def main(command=COMMAND, description=__doc__, rounds=15):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("other", metavar="PYTHON", help="the interpreter of the other installation")
    parser.add_argument("--rounds", type=int, default=rounds)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        _warm_up, *taken = (
            [measure(python, *command, cwd=Path(scratch)) for python in (sys.executable, options.other)]
            for _ in range(1 + options.rounds)
        )
    ours, theirs = (Usage(*map(median, zip(*side, strict=True))) for side in zip(*taken, strict=True))
    print(f"this one  {ours}\nthe other {theirs}\nMedians of {options.rounds} rounds: {ours.over(theirs)}")


if __name__ == "__main__":
    main()
