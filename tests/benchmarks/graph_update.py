"""Graph updates through the runner, side by side with plain C++. Needs a quiet GPU and nvcc.

    python tests/benchmarks/graph_update.py [--nodes 1000] [--rounds 5]

Processes differ more than samples do, so the two take turns and each figure is a median over processes.
"""

import argparse
import io
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

import runner

ITERATIONS = 21  # as in graph_ref.cu


def measure_reference(program, nodes):
    output = subprocess.check_output([program, str(nodes)], text=True)
    columns = ["nodes", "strategy", "first_update", "update", "next_launch"]
    return pd.read_csv(io.StringIO(output), names=columns, index_col="strategy").drop(index="none")


def measure_runner(output, nodes):
    overrides = [f"workload.nodes={nodes}", f"iters={ITERATIONS}", "warmup=0", f"output={output}"]
    command = [sys.executable, "-m", "runner", "workload=graph", *overrides]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return runner.load(output).pivot(index=["gpu_name", "strategy"], columns="metric", values="p50")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    references, ours = [], []
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "graph_ref"), Path(__file__).with_name("graph_ref.cu")
        subprocess.run(["nvcc", "-O2", "-arch=native", source, "-o", program, "-lcuda"], check=True)
        for turn in range(arguments.rounds):
            references.append(measure_reference(program, arguments.nodes))
            ours.append(measure_runner(Path(folder, str(turn)), arguments.nodes))
    reference, table = (pd.concat(rounds).groupby("strategy").median() for rounds in (references, ours))

    print(f"{ours[0].index[0][0]}, {arguments.nodes} nodes, microseconds\n")
    print(table.round(2).to_string(), end="\n\n")
    for metric in ("update", "next_launch"):
        both = pd.DataFrame({"C++": reference[metric], "runner": table[metric]}).dropna()
        print(both.assign(ratio=both["runner"] / both["C++"]).round(3).rename_axis(metric), end="\n\n")
    cost = table["update_and_launch"]
    each_node = cost[["cuGraphExecNodeSetParams", "cuGraphExecKernelNodeSetParams"]].min()
    print(f"update_and_launch, each node / indirection: {each_node / cost['indirection']:.1f}")


if __name__ == "__main__":
    main()
