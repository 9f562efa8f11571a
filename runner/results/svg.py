"""A matplotlib figure as SVG, in the report's style. Jobs use it too, so it does not load pandas."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

# The first seven are Okabe and Ito's, which people with colour blindness can tell apart.
PALETTE = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#e69f00",
    "#cc79a7",
    "#56b4e9",
    "#333333",
    "#8f8f8f",
    "#6a3d9a",
    "#8c564b",
)
INK, MUTED, GRID, PALE = "#1f2328", "#59636e", "#e4e7eb", "#94bcd6"
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "font.size": 8.5,
    "text.color": INK,
    "axes.edgecolor": "#aab1b9",
    "axes.labelcolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "axes.axisbelow": True,
    "axes.titley": 1.0,  # or every label is measured, to place a title that the page sets itself
    "grid.color": GRID,
    "xtick.color": "#aab1b9",
    "ytick.color": "#aab1b9",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
}
# Type 42 embeds fonts as publishers ask. With no date, the same run gives the same file.
FOR_PAPER = {"pdf.fonttype": 42, "svg.hashsalt": "figure"}
UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextmanager
def styled(settings: Mapping[Any, Any]) -> Iterator[None]:
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update({**_STYLE, **settings})
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser chooses the font
        yield


def render(make_figure: Callable[[], Figure], name: str) -> str:
    """An `<svg>` element. `name` keeps its ids apart from those of the page's other charts."""
    with styled({"svg.hashsalt": name}):
        text = io.StringIO()
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        FigureCanvasSVG(make_figure()).print_svg(text, metadata=metadata)  # type: ignore[no-untyped-call]
    svg = text.getvalue()
    return svg[svg.index("<svg") :].replace('<g id="', f'<g id="{name}-')
