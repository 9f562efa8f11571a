"""`python -m runner predict --arch A,B -- PROGRAM`: shorthand for workload=prediction."""

import argparse
import shlex

from runner.sweep.overrides import override


def translate(arguments: list[str]) -> list[str]:
    parser = argparse.ArgumentParser(
        prog="python -m runner predict",
        usage="%(prog)s [options] [KEY=VALUE ...] [-- PROGRAM [ARGUMENT ...]]",
        description="Measure a CUDA program on this GPU, and predict it on others. With no program and no "
        "--trace, a shipped recording is used. Shorthand for workload=prediction.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--arch", metavar="A,B", action="append", help="presets or YAML files (default: the recording GPU)")
    add(
        "--range",
        metavar="NAME",
        help="the NVTX range to predict (default: cudaProfilerStart to Stop, or all)",
    )
    add("--save", metavar="FOLDER", help="keep the recording there")
    add("--trace", metavar="FOLDER", help="predict from a saved recording, with no GPU")
    add("--output", metavar="FOLDER", help="the run's folder")
    add("-m", "--multirun", action="store_true", help="make a job of each value of key=a,b")
    add("overrides", nargs="*", help=argparse.SUPPRESS)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    flags, program = parser.parse_intermixed_args(arguments[:end]), arguments[end + 1 :]
    if stray := [word for word in flags.overrides if "=" not in word]:
        parser.error(f"{stray[0]}: put -- before a program, or --trace before a recording")
    if end < len(arguments) and not program:
        parser.error("name the program after --")
    values = {
        "workload.app": shlex.join(program) or None,
        "workload.range": flags.range,
        "workload.save": flags.save,
        "workload.trace": flags.trace,
        "output": flags.output,
    }
    words = [override(key, text) for key, text in values.items() if text is not None]
    archs = [name.strip() for names in flags.arch or () for name in names.split(",")]
    if archs:
        words.append("arch=" + ",".join(override("arch", name).partition("=")[2] for name in archs))
    return ["workload=prediction", *words, *flags.overrides, *["-m"] * (flags.multirun or len(archs) > 1)]
