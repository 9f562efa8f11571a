"""Planning 5,000 simulations as a dry run, in alternating rounds with another installation. Needs no GPU.

python tests/benchmarks/planning.py PYTHON [--rounds 3]
"""

import quick_start

COMMAND = (
    *("workload=simulation", "workload.trace=vector_add", "-m", "dry_run=true"),
    *("arch.l2.latency=range(100,200)", "arch.sm.count=range(50,100)"),
)

if __name__ == "__main__":
    quick_start.main(COMMAND, __doc__, rounds=3)
