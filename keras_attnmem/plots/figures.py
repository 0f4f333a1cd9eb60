"""The figures."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from keras_attnmem import checks
from keras_attnmem.errors import InputError
from keras_attnmem.plots.views import Panel, View
from keras_attnmem.printable import printable

MAX_LABELS = 120
"""A picture shows the last so many items and steps that have labels."""
SCALE = {"cmap": "viridis", "vmin": 0, "vmax": 1}
_WIDE_FONTS = (
    "Noto Sans CJK",
    "Noto Sans Devanagari",
    "Noto Sans Thai",
    "Arial Unicode",
    "Microsoft YaHei",
)
_INSTALLED = sorted(
    {f.name for f in font_manager.fontManager.ttflist if f.name.startswith(_WIDE_FONTS)}
)
AS_TYPED: dict[str, Any] = {
    "parse_math": False,
    "usetex": False,
    "fontfamily": ["DejaVu Sans", *_INSTALLED],
}
_ROW = 0.27


def _label(text: str, most: int = 80) -> str:
    line = printable(" ".join(str(text).split()))
    return line if len(line) <= most else f"{line[: most // 2]}…{line[-most // 2 :]}"


def draw(view: View) -> Figure:
    """A view's panels one above the other, with its title and notes."""
    notes = [_label(note, 110) for note in view.notes]
    panels = [panel for panel in view.panels if panel.weights.size]
    sizes = [_size(panel) for panel in panels] + [
        (0.085 * max(map(len, notes), default=0), 0.2 * len(notes))
    ] * bool(notes)
    widths, heights = zip(*sizes or [(3, 1)], strict=True)
    title = _label(view.title, 100)
    figure = Figure((max(*widths, 0.1 * len(title), 4), sum(heights) + 0.6), layout="constrained")
    parts = figure.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for part, panel in zip(parts, panels, strict=False):
        _fill(part.subplots(), panel)
    if notes:
        parts[-1].text(0.02, 0.95, "\n".join(notes), va="top", **AS_TYPED)
    figure.suptitle(title, **AS_TYPED)
    return figure


def _size(panel: Panel) -> tuple[float, float]:
    """In inches."""
    steps, items = np.minimum(panel.weights.shape, MAX_LABELS)
    if panel.items is None:
        return 8, 1.3
    if panel.is_table:
        return 1.6 + 0.75 * steps + 0.08 * max(
            len(_label(x)) for x in panel.items
        ), 0.6 + _ROW * max(items, 3)
    return 2.6 + _ROW * items, 1.2 + _ROW * max(steps, 2)


def _fill(axes: Axes, panel: Panel) -> None:
    scale: dict[str, Any] = {
        **SCALE,
        "vmax": panel.top,
        "aspect": "auto",
        "interpolation": "nearest",
    }
    if panel.items is None:
        axes.figure.colorbar(axes.imshow(panel.weights.T, **scale), aspect=8, pad=0.01)
        axes.set_title(_label(panel.name), size=9, loc="left", **AS_TYPED)
        return
    steps = panel.steps or range(1, len(panel.weights) + 1)
    rows, columns = (
        [_label(str(x)) for x in labels[-MAX_LABELS:]] for labels in (steps, panel.items)
    )
    weights = panel.weights[-MAX_LABELS:, -MAX_LABELS:]
    name = _label(panel.name) + (
        "" if weights.shape == panel.weights.shape else f" (the last {MAX_LABELS})"
    )
    if panel.is_table:
        rows, columns, weights = columns, rows, weights.T
        for (y, x), weight in np.ndenumerate(weights):
            colour = "black" if weight > 0.6 * panel.top else "white"
            axes.text(x, y, f"{weight:.2f}", ha="center", va="center", color=colour, size=9)
    axes.figure.colorbar(axes.imshow(weights, **scale)).set_label(name, **AS_TYPED)
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(columns)), columns, rotation=0 if panel.is_table else 90, **AS_TYPED)
    axes.set_yticks(range(len(rows)), rows, **AS_TYPED)


def alignment(source: Sequence[str], target: Sequence[str], weights: Any) -> Figure:
    """The matrix `weights` `[target words, source words]`, as `Translator.align` returns it."""
    return draw(View("", [Panel("attention", weights, target, source)]))


def learning_curves(log: Any) -> Figure:
    """Each metric against the epoch, from a run folder or from the `log` that `fit` returns."""
    if isinstance(log, str | os.PathLike):
        try:
            log = list(map(json.loads, Path(log, "metrics.jsonl").read_bytes().splitlines()))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read metrics.jsonl in {log}. Give a run folder.") from error
    if not log or "epoch" not in log[0]:
        raise InputError("This run has no epochs, and so no learning curves.")
    names = [name for name in log[0] if name not in ("restart", "epoch", "seconds")]
    figure = Figure((3.2 * len(names), 2.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for restart in sorted({row["restart"] for row in log}):
            rows = [(row["epoch"], row[name]) for row in log if row["restart"] == restart]
            axes.plot(*np.transpose(rows), marker=".")
        axes.set_xlabel("epoch")
        axes.set_title(_label(name), **AS_TYPED)
    return figure


def image_attention(image: Any, words: Sequence[str], weights: Any) -> Figure:
    """An image, and for each word the weights `[words, rows, columns]` of a grid laid over it."""
    checks.shapes(
        words=([len(words)], "words"), weights=(np.shape(weights), "words, rows, columns")
    )
    figure = Figure((1.6 * len(words) + 2.4, 2), layout="constrained")
    first, *others = figure.subplots(1, len(words) + 1)
    extent = first.imshow(image).get_extent()
    for axes, word, grid in zip(others, words, weights, strict=True):
        axes.imshow(image)
        shown = axes.imshow(grid, extent=extent, alpha=0.75, **SCALE)
        axes.set_title(_label(word), **AS_TYPED)
    for axes in figure.axes:
        axes.set_axis_off()
    figure.colorbar(shown, ax=others, label="attention", shrink=0.8)
    return figure


def bleu_by_length(curves: Mapping[str, Mapping[str, Mapping[str, float]]]) -> Figure:
    """A line for each named `by_length` of `Translator.evaluate`, as in Bahdanau's Figure 2."""
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    lines = []
    for (_, groups), marker in zip(curves.items(), "os^Dv<>" * len(curves), strict=False):
        middles = [np.mean([int(end) for end in group.split("-")]) for group in groups]
        lines += axes.plot(middles, [scores["bleu"] for scores in groups.values()], marker=marker)
    axes.set(xlabel="words in the source", ylabel="BLEU", ylim=(0, None))
    for text in axes.legend(lines, curves).get_texts():
        text.set(**AS_TYPED)
    return figure
