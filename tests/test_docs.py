"""Runs the manual's commands, and checks its links."""

import re
import shlex
import subprocess
import sys

import pytest

from support.cli import ROOT, environment, status_and_output

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_A_GPU = re.compile(r"needs a GPU|no GPU")
SHELL_SYNTAX = re.compile(r"[^\w =,.:/%@+-]")


def commands_in(page):
    blocks = re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    lines = "".join(blocks).replace("\\\n", " ").splitlines()
    return [line for line in lines if line.startswith("python -m runner")]


def simulated_figures_in(page):
    """The cycles and times of its examples. A simulation is exact, so readers compare them with their own."""
    blocks = re.findall(r"^```text\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    shown = "".join(block for block in blocks if "The whole program, simulated" in block)
    return re.findall(r"\d+(?:,\d{3})+|[\d.]+ µs", shown)


def run_command(line, folder, in_a_shell):
    """A shell starts a new interpreter, which takes longer but has nothing imported."""
    if not (in_a_shell or SHELL_SYNTAX.search(re.sub("'[^']*'", "", line))):
        return status_and_output(shlex.split(line)[3:], folder, environment(), timeout=None)
    done = subprocess.run(
        line.replace("python", shlex.quote(sys.executable), 1),
        shell=True,
        cwd=folder,
        env=environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, done.stdout


def run_commands(page, folder):
    """Returns the commands that were refused for want of a GPU. All others must succeed."""
    (folder / "experiments").symlink_to(ROOT / "experiments")
    refused, output = [], ""
    for line in commands_in(page):
        if "cluster=" in line:  # never submit to whatever cluster this machine belongs to
            line += " dry_run=true"
        status, printed = run_command(line, folder, in_a_shell=page.name == "README.md")
        if status == 2 and NEEDS_A_GPU.search(printed.rpartition("error: ")[2]):
            refused.append(line)
        else:
            assert status == 0, f"{line}\n{printed}"
            output += printed
    for figure in simulated_figures_in(page):
        assert figure in output, f"{page.name} shows {figure}, which its commands no longer print"
    return refused


each_page_with_commands = pytest.mark.parametrize(
    "page", [page for page in PAGES if commands_in(page)], ids=lambda page: page.name
)


@each_page_with_commands
def test_the_documented_commands_run(page, tmp_path):
    if refused := run_commands(page, tmp_path):
        pytest.skip(f"{len(refused)} of {page.name}'s {len(commands_in(page))} commands need a GPU")


@pytest.mark.gpu
@each_page_with_commands
def test_the_documented_commands_run_on_a_gpu(page, tmp_path):
    assert run_commands(page, tmp_path) == []


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_in(target), f"{file}#{anchor}"
