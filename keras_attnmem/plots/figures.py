"""The figures."""

import itertools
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


def label(text: object, most: int = 80) -> str:
    """`text` on one line, of at most so many characters."""
    line = printable(" ".join(str(text).split()))
    if len(line) > most and line.find("⟦") > most // 2:  # Keep a marked span in sight.
        line = line[: max(line.rfind("⟧") + most // 8, most)]
    return line if len(line) <= most else f"{line[: most // 2]}…{line[-most // 2 :]}"


def draw(view: View) -> Figure:
    """A view's panels one above the other, with its title and notes."""
    notes = [label(note, 110) for note in view.notes]
    panels = [panel for panel in view.panels if panel.weights.size]
    sizes = [_size(panel) for panel in panels]
    if notes:
        sizes.append((0.085 * max(map(len, notes)), 0.2 * len(notes)))
    widths, heights = zip(*sizes or [(3, 1)], strict=True)
    title = label(view.title, 100)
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
        longest = max(len(label(item)) for item in panel.items)
        return 1.6 + 0.75 * steps + 0.08 * longest, 0.6 + _ROW * max(items, 3)
    return 2.6 + _ROW * items, 1.2 + _ROW * max(steps, 2)


def _fill(axes: Axes, panel: Panel) -> None:
    scale: dict[str, Any] = dict(SCALE, vmax=panel.top, aspect="auto", interpolation="nearest")
    if panel.items is None:
        axes.figure.colorbar(axes.imshow(panel.weights.T, **scale), aspect=8, pad=0.01)
        axes.set_title(label(panel.name), size=9, loc="left", **AS_TYPED)
        return
    steps = panel.steps or range(1, len(panel.weights) + 1)
    rows = [label(step) for step in steps[-MAX_LABELS:]]
    columns = [label(item) for item in panel.items[-MAX_LABELS:]]
    weights = panel.weights[-MAX_LABELS:, -MAX_LABELS:]
    name = label(panel.name)
    if weights.shape != panel.weights.shape:
        name += f" (the last {MAX_LABELS})"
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
    """Draws the attention of each target word to each source word, as a heat map.

    `Translator.align` returns these three arguments as a dict. Of a longer text, the last 120
    words of each side are drawn.

    Args:
        source: The source words.
        target: The target words.
        weights: Array of shape `[target words, source words]`, with numbers from 0 to 1.

    Returns:
        A matplotlib `Figure`.

    Example:

        >>> weights = [[0.1, 0.9], [0.8, 0.2]]
        >>> figure = keras_attnmem.plots.alignment(["red", "cat"], ["chat", "rouge"], weights)
        >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
        ['chat', 'rouge']
    """
    return draw(View("", [Panel("attention", weights, target, source)]))


def learning_curves(log: Any) -> Figure:
    """Draws each metric of a training against the epoch, with a line for each restart.

    Args:
        log: The path of a run folder, or the `log` in the result of a task's `fit`. That is a list
            with a dict for each epoch, which holds `restart`, `epoch` and the metrics.

    Returns:
        A matplotlib `Figure`, with one plot for each metric.

    Example:

        >>> log = [{"restart": 1, "epoch": epoch, "loss": 1 / epoch} for epoch in (1, 2, 3)]
        >>> figure = keras_attnmem.plots.learning_curves(log)
        >>> [axes.get_title() for axes in figure.axes]
        ['loss']
    """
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
        axes.set_title(label(name), **AS_TYPED)
    return figure


def image_attention(image: Any, words: Sequence[str], weights: Any) -> Figure:
    """Draws an image, and for each word a copy with that word's attention laid over it.

    Args:
        image: Array of shape `[height, width, 3]`, or anything else that `imshow` takes.
        words: The words, such as those of a caption.
        weights: Array of shape `[words, rows, columns]`, with numbers from 0 to 1. Each word's
            grid is stretched over the whole image.

    Returns:
        A matplotlib `Figure`.

    Example:

        >>> image, weights = np.zeros((32, 32, 3)), np.full((2, 4, 4), 1 / 16)
        >>> figure = keras_attnmem.plots.image_attention(image, ["a", "bird"], weights)
        >>> [axes.get_title() for axes in figure.axes[1:3]]
        ['a', 'bird']
    """
    checks.shapes(
        words=([len(words)], "words"), weights=(np.shape(weights), "words, rows, columns")
    )
    figure = Figure((1.6 * len(words) + 2.4, 2), layout="constrained")
    first, *others = figure.subplots(1, len(words) + 1)
    extent = first.imshow(image).get_extent()
    for axes, word, grid in zip(others, words, weights, strict=True):
        axes.imshow(image)
        shown = axes.imshow(grid, extent=extent, alpha=0.75, **SCALE)
        axes.set_title(label(word), **AS_TYPED)
    for axes in figure.axes:
        axes.set_axis_off()
    figure.colorbar(shown, ax=others, label="attention", shrink=0.8)
    return figure


def bleu_by_length(curves: Mapping[str, Mapping[str, Mapping[str, float]]]) -> Figure:
    """Draws BLEU against the length of the source, as in Figure 2 of Bahdanau et al. 2015.

    Args:
        curves: A dict from each line's name to the `by_length` of `Translator.evaluate`, which
            maps a range of lengths, such as `"1-10"`, to a dict with its `bleu`.

    Returns:
        A matplotlib `Figure`.

    Example:

        >>> by_length = {"1-10": {"bleu": 41.0}, "11-20": {"bleu": 38.5}}
        >>> figure = keras_attnmem.plots.bleu_by_length({"Bahdanau": by_length})
        >>> figure.axes[0].lines[0].get_xydata().tolist()
        [[5.5, 41.0], [15.5, 38.5]]
    """
    figure = Figure((6, 3.6), layout="constrained")
    axes = figure.subplots()
    lines = []
    for groups, marker in zip(curves.values(), itertools.cycle("os^Dv<>")):
        middles = [np.mean([int(end) for end in group.split("-")]) for group in groups]
        lines += axes.plot(middles, [scores["bleu"] for scores in groups.values()], marker=marker)
    axes.set(xlabel="words in the source", ylabel="BLEU", ylim=(0, None))
    for text in axes.legend(lines, curves).get_texts():
        text.set(**AS_TYPED)
    return figure
