"""Printing. Text from users is never read as markup, and never wrapped, so that commands can be copied."""

from collections.abc import Iterable, Sequence

import rich.console
from rich.table import Table
from rich.text import Text

_LOG_WIDTH = 240


class Console:
    def __init__(self) -> None:
        self.rich = rich.console.Console(markup=False, highlight=False, emoji=False)
        if not self.rich.is_terminal:
            self.rich.width = _LOG_WIDTH

    def say(self, message: str, style: str = "") -> None:
        self.rich.print(Text(message, style), soft_wrap=True)

    def warn(self, message: str) -> None:
        self.say(f"warning: {message}", "yellow")

    def table(
        self, title: str, headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: range = range(0)
    ) -> None:
        table = Table(box=None, show_header=bool(headings), padding=(0, 0, 0, 2))
        for position, heading in enumerate(headings):
            table.add_column(
                Text(heading), justify="right" if position in numeric else "left", overflow="fold"
            )
        for row in rows:
            table.add_row(*map(Text, row))
        self.say("")
        self.say(title, "bold")
        self.rich.print(table)
