"""How often `compare` raises a false alarm, and how often it finds a slowdown of one case.

python tests/benchmarks/compare_rates.py [TRIALS]
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from runner.results.compare import compare
from support.generated_runs import in_memory, noisy_medians
from support.stopping_trials import comparisons


def main(trials):
    random = np.random.default_rng(0)
    alarms = excluded = found = 0
    for _ in range(trials):
        base, same, slowed = (noisy_medians(random) for _ in range(3))
        slowed[0] *= 1.25
        table = compare(in_memory(base), in_memory(same)).table
        alarms += (table["verdict"].isin(["slower", "faster"])).any()
        excluded += ((table["low"] > 1) | (table["high"] < 1)).any()
        found += compare(in_memory(base), in_memory(slowed)).table["verdict"].iloc[0] == "slower"
    print(f"{trials} comparisons of 20 cases, 10 repeats and 5% noise between processes")
    print(f"false alarms: {alarms / trials:.1%}, and {excluded / trials:.1%} with a threshold of 0")
    print(f"a slowdown of 25% is found in {found / trials:.1%}")

    print("repeats=auto in pairs, with drift and heavy tails")
    print(f"false alarms with a threshold of 0: {comparisons(trials, 0, 0).alarms.mean():.1%}")
    for slowdown in (0, 0.0501, 0.1):
        passed = comparisons(trials, slowdown, 0.05).passes.mean()
        print(f"--strict at 5% passes a slowdown of {slowdown:.2%} in {passed:.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
