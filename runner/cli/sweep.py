"""`python -m runner key=value ...`: read Hydra's flags, plan the jobs, and show or run them."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from runner.cli.interrupts import interruptible
from runner.cli.progress import describe
from runner.cli.running import Sweep
from runner.errors import InputError
from runner.plugins.discovery import load_plugins
from runner.results.terminal import Terminal
from runner.sweep.command import Command
from runner.sweep.composer import SearchPath
from runner.sweep.execute import open_run
from runner.sweep.keeper import stored_status
from runner.sweep.plan import Plan, plan_of

if TYPE_CHECKING:
    from runner.sweep.search import Search

_INFO = ("all", "config", "defaults", "defaults-tree", "plugins", "searchpath")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. Keys are written key=value; see `python -m runner --help`.")


def main(arguments: list[str], on_end: Callable[[Path, list[str]], None] = lambda folder, ids: None) -> int:
    flags, terminal = _flags(arguments), Terminal()
    with interruptible():
        for problem in load_plugins(lazily=not flags.shell_completion):
            terminal.say(f"warning: {problem}", "yellow")
        if flags.shell_completion:
            from runner.cli import completion

            completion.main(flags.overrides, lambda words: _command(_flags(words)))
            return 0
        command = _command(flags)
        if flags.info or flags.hydra_help:
            from runner.cli.showing import ask_hydra

            ask_hydra(command, ["--info", flags.info] if flags.info else ["--hydra-help"])
            return 0
        plan = plan_of(command, only_to_show=bool(flags.cfg))
        search = None if flags.cfg else _search(plan)
    if flags.cfg:
        from runner.cli.showing import show_config

        show_config(plan, flags.cfg, flags.package, flags.resolve)
        return 0
    for line in filter(None, [plan.title, *plan.notices]):
        terminal.say(line)
    if plan.options.dry_run:
        _list_jobs(terminal, plan)
        return 0
    sweep = Sweep(terminal, plan, open_run(plan), arguments)
    status = sweep.run_all(search)
    on_end(sweep.run.folder, list(sweep.jobs))
    return status


def _flags(arguments: list[str]) -> argparse.Namespace:
    """Hydra's own."""
    parser = _Parser(allow_abbrev=False, add_help=False)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-r", "--run", action="store_true")
    parser.add_argument("-cd", "--config-dir", action="append", type=Path, default=[])
    parser.add_argument("-cp", "--config-path", type=Path)
    parser.add_argument("-cn", "--config-name", default="config")
    parser.add_argument("-p", "--package")
    parser.add_argument("--resolve", action="store_true")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("-c", "--cfg", choices=["job", "hydra", "all"])
    instead.add_argument("-i", "--info", nargs="?", const="all", choices=_INFO)
    instead.add_argument("--hydra-help", action="store_true")
    instead.add_argument("-sc", "--shell-completion", action="store_true")
    flags = parser.parse_intermixed_args(arguments)
    if (flags.resolve or flags.package) and not flags.cfg:
        raise InputError("--resolve and --package go with --cfg, as in `--cfg job --resolve`.")
    if flags.run and flags.multirun:
        raise InputError("--run and --multirun exclude each other.")
    return flags


def _command(flags: argparse.Namespace) -> Command:
    search_path = SearchPath(flags.config_dir, flags.config_path, flags.config_name)
    return Command(flags.overrides + ["hydra.mode=RUN"] * flags.run, flags.multirun, search_path)


def _search(plan: Plan) -> "Search | None":
    if not plan.command.is_search:
        return None
    from runner.sweep.search import Search

    return Search(plan)


def _list_jobs(terminal: Terminal, plan: Plan) -> None:
    if plan.command.is_search:
        terminal.say(f"A search of {' '.join(plan.command.searched)}. Some of the jobs that it may choose:")
    output, lines = plan.options.output, []
    for spec in plan.jobs:
        stored, state = stored_status(output, spec) if output else None, ""
        if stored and spec.is_settled_by(stored):
            state = "  (done), stale" if spec.changes_since(stored) else "  (done)"
        lines.append(f"{spec.id}  {describe(spec)}{state}")
    terminal.say("\n".join([*lines, f"{len(plan.jobs)} job(s). This was a dry run: nothing was run."]))
