"""Compares predictions with hardware, and rewrites checked.json, which every answer quotes.

    python experiments/prediction/compare.py FOLDER

FOLDER holds recordings from an H100 of the programs of models.py, each under its name.
measured/ has the real times.
"""

import json
import os
import sys
from pathlib import Path
from statistics import fmean

from runner.prediction.demand import DRAM, FP32, TENSOR, unit_times
from runner.prediction.predict import predict
from runner.prediction.recording import open_recording
from runner.simulator import load_arch

HERE = Path(__file__).parent


def predicted(folder, arch):
    return predict(open_recording(folder), load_arch(arch), len(os.sched_getaffinity(0)), lambda *_: None)


def by_roofline(result):
    """Each group's measured time, scaled by the ratio of its two rooflines."""

    def roof(demand, arch):
        times = unit_times(demand, arch, arch.sm.count)
        return max(times.get(unit, 0) for unit in (TENSOR, FP32, DRAM)) or 1

    def ratio(demand):
        return roof(demand, result.target) / roof(demand, result.source) if demand else 1

    return sum(scale.group.nanoseconds / 1e3 * ratio(scale.demand) for scale in result.scales)


def against_the_h200(folder):
    h100, h200 = (
        json.loads((HERE / f"measured/{card}.json").read_bytes())["programs"] for card in ("h100", "h200")
    )
    print("| program | real H100, µs | real H200, µs | predicted | same as the H100 | roofline |")
    errors, steps = [], []
    for name in (name for name in h200 if (folder / name / "recording.json").exists()):
        result, real = predicted(folder / name, "h200"), h200[name]["gpu_time"]
        guesses = (result.gpu_time, result.measured_gpu_time, by_roofline(result))
        errors.append([guess / real - 1 for guess in guesses])
        cells = " | ".join(f"{error:+.1%}" for error in errors[-1])
        print(f"| `{name}` | {h100[name]['gpu_time']:,.0f} | {real:,.0f} | {cells} |", flush=True)
        real_step = h100[name]["step_time"]
        steps.append(
            f"| `{name}` | {real_step:,.0f} | {result.baseline.step_time / 1e3 / real_step - 1:+.1%} |"
        )
    means = " | ".join(f"{fmean(map(abs, column)):.1%}" for column in zip(*errors, strict=True))
    print(
        f"| mean error | | | {means} |",
        "\n| program | real step on the H100, µs | step_time |",
        *steps,
        sep="\n",
    )
    graph, real = (
        predicted(folder / "resnet50", "h100").as_graph.step_time / 1e3,
        h100["resnet50_graph"]["step_time"],
    )
    print(f"resnet50 as a graph: {graph:,.0f} µs against {real:,.0f}, {graph / real - 1:+.1%}")
    worst = max(abs(row[0]) for row in errors)
    return {"to": "h200", "against": f"{len(errors)} programs", "worst_error": round(worst, 3)}


def against_published(folder):
    models = json.loads((HERE / "measured/published.json").read_bytes())["milliseconds"]
    print("\n| arch | " + " | ".join(f"`{name}`: published | predicted | error" for name in models) + " |")
    for arch in list(models["bert_large"])[1:]:
        cells, errors = [], []
        for name, times in models.items():
            result, real = predicted(folder / name, arch), times[arch] / times["h100"]
            ratio = result.gpu_time / result.measured_gpu_time
            errors.append(ratio / real - 1)
            cells.append(f"{real:.2f} | {ratio:.2f} | {errors[-1]:+.0%}")
        print(f"| `{arch}` | {' | '.join(cells)} |", flush=True)
        yield {
            "to": arch,
            "against": "2 FP32 models, published",
            "worst_error": round(max(map(abs, errors)), 3),
        }


if __name__ == "__main__":
    recordings = Path(sys.argv[1])
    checks = [against_the_h200(recordings), *against_published(recordings)]
    lines = ",\n".join(json.dumps({"from": "h100"} | check) for check in checks)
    (HERE / "checked.json").write_text(f"[\n{lines}\n]\n")
