"""Printing text and tables, with users' text never read as markup or control codes."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from runner.results.display import printable, shorten

_LOG_WIDTH = 220
_CELL_WIDTH = 120
_FIGURE_WIDTH = 24  # a longer cell is text, which may fold


class Terminal:
    def __init__(self) -> None:
        self.console = Console(highlight=False)
        if not self.console.is_terminal:
            self.console.width = _LOG_WIDTH
        self.width = self.console.width

    def say(self, text: str = "", style: str = "") -> None:
        self.console.print(Text(self.encodable(printable(text)), style), soft_wrap=True)

    def labelled(self, word: str, style: str, name: str, detail: str = "") -> None:
        """A line of a checklist, whose detail wraps under itself."""
        line = Table.grid(padding=(0, 1))
        line.add_column(width=8)
        line.add_column(width=19 if detail else None)
        line.add_column(overflow="fold")
        line.add_row(Text(word, style), *(Text(self.encodable(printable(text))) for text in (name, detail)))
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
        table = _plain_table()
        for name in header:
            heading = Text(self.encodable(printable(name)))
            table.add_column(heading, justify="right" if name in right else "left", overflow="fold")
        for row in rows:
            cells = [self.encodable(shorten(cell, _CELL_WIDTH)) for cell in row]
            table.add_row(*(Text(cell, (styles or {}).get(cell.partition(":")[0], "")) for cell in cells))
        self.console.print(table)

    def folded_table(self, header: Sequence[str], rows: Sequence[Sequence[str]], labels: int) -> None:
        """Names and headings fold, and figures never do. Columns that do not fit go into a further table."""
        columns = [[self.encodable(printable(text)) for text in c] for c in zip(header, *rows, strict=True)]
        longest = [max(map(cell_len, cells)) for _, *cells in columns]
        least = [
            min(max([length, *map(cell_len, heading.split())]), _FIGURE_WIDTH)
            for length, (heading, *_) in zip(longest, columns, strict=True)
        ]
        pages = [list(range(labels))]
        for index in range(labels, len(columns)):
            if len(pages[-1]) > labels and sum(least[i] + 3 for i in (*pages[-1], index)) > self.width:
                pages.append(list(range(labels)))
            pages[-1].append(index)
        for page in pages:
            table = _plain_table()
            is_tight = sum(max(map(cell_len, columns[index])) + 3 for index in page) > self.width
            for index in page:
                is_short = longest[index] <= _FIGURE_WIDTH
                table.add_column(
                    Text(columns[index][0]),
                    justify="right" if is_short and index >= labels else "left",
                    overflow="fold",
                    width=least[index] if is_short and is_tight else None,
                )
            for row in zip(*(columns[index][1:] for index in page), strict=True):
                table.add_row(*map(Text, row))
            if page is not pages[0]:
                self.say()
            self.console.print(table)

    def encodable(self, text: str) -> str:
        encoding = self.console.encoding
        return (
            text
            if encoding.startswith("utf")
            else text.replace("µ", "u").encode(encoding, "replace").decode(encoding)
        )


def _plain_table() -> Table:
    return Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
