"""The figure that every plot is drawn on: its look, safe labels, and its form as an image."""

import io
import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import MaxNLocator

from kblend.errors import printable

# Told apart under the common kinds of colour blindness.
BLUE, ORANGE, GREY, INK = "#2b6cb0", "#dd6b20", "#98a2b0", "#1f2933"
MOST_ROWS = 25  # of named bars or dots in one plot

_WIDTH = 6.4
_LONGEST = 26
_STYLE = {
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.titlesize": 9,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,  # an offset hides the digits that a leaderboard shows
    "grid.color": "#e8ebef",
    "legend.frameon": False,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "svg.fonttype": "none",  # the browser draws the text, with fonts for every script
    "svg.hashsalt": "kblend",  # else the ids are random, and so are the bytes
}


@contextmanager
def styled(fonts: Sequence[str] = ("sans-serif",)) -> Iterator[None]:
    """Our look in place of the user's settings, for the length of the block."""
    with matplotlib.style.context(["default", _STYLE | {"font.family": list(fonts)}]):
        yield


class Chart(Figure):
    """A figure that pyplot does not know of, so a notebook shows it once, as the value of a cell."""

    for_browser = False

    def panels(self, height: float, rows: int = 1, columns: int = 1, **options: Any) -> list[Axes]:
        self.set_size_inches(_WIDTH, height)
        self.set_layout_engine("constrained", w_pad=0.1, h_pad=0.06)
        panels = list(self.subplots(rows, columns, squeeze=False, **options).flat)
        for axes in panels:
            axes.xaxis.set_major_locator(MaxNLocator(6 if columns == 1 else 3, steps=[1, 2, 2.5, 5, 10]))
        return panels

    def named_rows(self, names: Sequence[str], among: int = 0, columns: int = 1) -> list[Axes]:
        """Panels with a row for each name, from the top down. `among` counts those not shown too."""
        panels = self.panels(1 + 0.22 * max(len(names), 3), columns=columns, sharey=True)
        panels[0].set_yticks(range(len(names)), self.labels(names))
        panels[0].set_ylim(len(names) - 0.4, -0.6)
        if among > len(names):
            panels[0].set_title(f"{len(names)} of {among:,} models", loc="left")
        return panels

    def key(self, axes: Axes) -> None:
        """A legend above the plot, where it hides no data."""
        self.legend(*axes.get_legend_handles_labels(), loc="outside upper right", ncols=3)

    def labels(self, names: Sequence[str]) -> list[str]:
        """Users' names as short, distinct text that Matplotlib will not read as a formula."""
        texts = [self._drawable(name) for name in names]
        long = [text for text in texts if len(text) > _LONGEST]
        shared = len(os.path.commonprefix(long)) if len(long) > 1 else 0  # noqa: RUF071
        short = [_shortened(text, shared) for text in texts]
        counts = Counter(short)
        short = [f"{text} ({at + 1})" if counts[text] > 1 else text for at, text in enumerate(short)]
        return [text.replace("$", r"\$") for text in short]

    def label(self, name: str | None) -> str:
        return self.labels([name or ""])[0]

    def svg(self) -> bytes:
        image = io.BytesIO()
        with styled(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            self.savefig(image, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
        return image.getvalue()

    def _repr_png_(self) -> bytes:
        # IPython learns to show figures only once pyplot has started its inline backend.
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=110)
        return image.getvalue()

    def _drawable(self, name: str) -> str:
        """A letter that the font lacks becomes its code, since a row of empty boxes tells no names apart."""
        text = printable(name)
        if self.for_browser or text.isascii():
            return text
        font = get_font(findfont(FontProperties()))
        return "".join(letter if font.get_char_index(ord(letter)) else ascii(letter)[1:-1] for letter in text)


def _shortened(text: str, shared: int) -> str:
    """Long names often differ only after a shared start, so that is what goes first."""
    if len(text) > _LONGEST and shared > 8:
        text = "…" + text[min(shared, len(text) - _LONGEST + 1) :]
    half = _LONGEST // 2
    return text if len(text) <= _LONGEST else f"{text[: half - 1]}…{text[-half:]}"
