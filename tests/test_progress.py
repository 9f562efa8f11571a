import io

from rich.console import Console

from runner.progress import Progress


def shown(monkeypatch, is_terminal, moments):
    clock = [0.0]
    monkeypatch.setattr("runner.progress.time.monotonic", lambda: clock[0])
    console = Console(file=io.StringIO(), force_terminal=is_terminal, force_interactive=is_terminal, width=99)
    with Progress(console) as progress:
        for clock[0] in moments:
            progress.show(clock[0], 100, f"[bold]at {clock[0]}")
    return console.file.getvalue()


def test_a_log_gets_an_occasional_line(monkeypatch):
    assert shown(monkeypatch, False, [1, 31, 32, 62]) == "[bold]at 31\n[bold]at 62\n"


def test_a_terminal_gets_a_bar_unless_the_work_is_quick(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    assert shown(monkeypatch, True, [0.01]) == ""
    printed = shown(monkeypatch, True, [1, 2])
    assert "[bold]at 1" in printed and "[bold]at 2" in printed and "\x1b[?25h" in printed
