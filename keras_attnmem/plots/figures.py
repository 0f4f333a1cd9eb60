"""The figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from keras_attnmem import checks

SCALE = {"cmap": "viridis", "vmin": 0, "vmax": 1}
AS_TYPED = {"parse_math": False, "usetex": False}


def alignment(source: Sequence[str], target: Sequence[str], weights: Any) -> Figure:
    """The matrix `weights` `[target words, source words]`, as `Translator.align` returns it."""
    checks.shapes(
        source=([len(source)], "columns"),
        target=([len(target)], "rows"),
        weights=(np.shape(weights), "rows, columns"),
    )
    figure = Figure((2.6 + 0.3 * len(source), 1.4 + 0.3 * len(target)), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(weights, **SCALE), label="attention", shrink=0.7)
    axes.xaxis.tick_top()
    axes.set_xticks(range(len(source)), source, rotation=90, **AS_TYPED)
    axes.set_yticks(range(len(target)), target, **AS_TYPED)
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
        axes.set_title(word, **AS_TYPED)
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
