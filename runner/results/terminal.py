"""Printing text and tables, with users' text never read as markup or control codes."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from runner.results.display import printable, shorten

_LOG_WIDTH = 220
_CELL_WIDTH = 120


class Terminal:
    def __init__(self) -> None:
        self.console = Console(highlight=False)
        if not self.console.is_terminal:
            self.console.width = _LOG_WIDTH
        self.width = self.console.width

    def say(self, text: str = "", style: str = "") -> None:
        self.console.print(Text(self._encodable(printable(text)), style), soft_wrap=True)

    def labelled(self, word: str, style: str, name: str, detail: str = "") -> None:
        """A line of a checklist, whose detail wraps under itself."""
        line = Table.grid(padding=(0, 1))
        line.add_column(width=8)
        line.add_column(width=19 if detail else None)
        line.add_column(overflow="fold")
        line.add_row(Text(word, style), *(Text(self._encodable(printable(text))) for text in (name, detail)))
        for segments in self.console.render_lines(line, pad=False):
            text = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            text.rstrip()
            self.console.print(text)

    def items(self, heading: str, items: Sequence[str], limit: int = 10, style: str = "") -> None:
        if items:
            self.say(f"\n{heading}", f"bold {style}")
        for item in items[:limit]:
            self.say(f"  {shorten(item, 400)}")
        if len(items) > limit:
            self.say(f"  and {len(items) - limit:,} more")

    def table(
        self,
        header: Iterable[str],
        rows: Iterable[Sequence[str]],
        right: Collection[str] = (),
        styles: Mapping[str, str] | None = None,
    ) -> None:
        """`right` names the columns of numbers. `styles` colours a cell by the word before its colon."""
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for name in header:
            heading = Text(self._encodable(printable(name)))
            table.add_column(heading, justify="right" if name in right else "left", overflow="fold")
        for row in rows:
            cells = [self._encodable(shorten(cell, _CELL_WIDTH)) for cell in row]
            table.add_row(*(Text(cell, (styles or {}).get(cell.partition(":")[0], "")) for cell in cells))
        self.console.print(table)

    def _encodable(self, text: str) -> str:
        encoding = self.console.encoding
        return (
            text
            if encoding.startswith("utf")
            else text.replace("µ", "u").encode(encoding, "replace").decode(encoding)
        )
