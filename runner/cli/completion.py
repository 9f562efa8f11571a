"""Tab completion. Hydra's own scripts do not recognise `python -m`, and know no workload's options."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress

from runner.config.options import leaf_annotations, words_of
from runner.errors import InputError
from runner.sweep.command import Command
from runner.sweep.shared_keys import RUN_KEYS, keys_of

_BASH = """\
_runner_complete() {
    local words=($COMP_LINE)
    [[ ${words[1]} == -m && ${words[2]} == runner && $COMP_CWORD -gt 2 ]] || return 0
    local line=${COMP_LINE:0:$COMP_POINT}
    COMPREPLY=($(COMP_LINE=$line "${words[0]}" -m runner -sc query=bash 2> /dev/null))
    # Bash replaces only what follows an equals sign.
    [[ -n $ZSH_VERSION || ${line##* } != *=* || $COMP_WORDBREAKS != *=* ]] || COMPREPLY=("${COMPREPLY[@]#*=}")
}
complete -o nospace -o default -F _runner_complete python python3"""
_SCRIPTS = {
    "install=bash": _BASH,
    "install=zsh": f"autoload -Uz bashcompinit && bashcompinit\n{_BASH}",
    "uninstall=bash": "complete -r python python3",
    "uninstall=zsh": "compdef -d python python3",
}


def main(request: list[str], command_of: Callable[[list[str]], Command]) -> None:
    if request in (["query=bash"], ["query=zsh"]):
        *words, word = os.environ.get("COMP_LINE", "").partition("runner")[2].split(" ")
        with suppress(InputError):
            command = command_of([word for word in words if word])
            print(*sorted({one for one in _candidates(command, word) if one.startswith(word)}), sep="\n")
    elif len(request) == 1 and request[0] in _SCRIPTS:
        print(_SCRIPTS[request[0]])
    else:
        raise InputError(f"--shell-completion takes one of: {', '.join(_SCRIPTS)}.")


def _candidates(command: Command, word: str) -> Iterator[str]:
    typed, equals, _ = word.partition("=")
    key, composer, workload = typed.lstrip("+~"), command.layers.composer, command.main.workload
    if not equals:
        parent = key.rpartition("/")[0]
        groups = [f"{parent}/{group}".lstrip("/") for group in composer.groups(parent)]
        keys = {*keys_of(workload), *RUN_KEYS, *composer.files.groups, *command.main.values, *groups}
        for one in keys - {"workload._name_", "hydra"} | {"hydra/launcher", "hydra/sweeper"}:
            section = one[: one.find(".", len(key)) + 1]  # one level at a time
            yield typed.removesuffix(key) + (section or f"{one}=".removesuffix("*="))
    elif command.layers.is_group(key) or key.startswith("hydra/"):
        yield from (f"{typed}={name}" for name in composer.names(key))
    else:
        schemas = {"workload": workload.options} | {name: one.schema for name, one in workload.groups.items()}
        annotations = dict(pair for name in schemas for pair in leaf_annotations(schemas[name], name))
        annotation = annotations.get(key, type(command.layers.base.get(key)))
        yield from (f"{typed}={name}" for name in words_of(annotation))
