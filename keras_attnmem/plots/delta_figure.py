"""The figure of what a DeltaNet wrote and read."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from matplotlib.figure import Figure

from keras_attnmem import checks
from keras_attnmem.plots.figures import AS_TYPED, MAX_LABELS, label


def delta_trace(
    trace: Mapping[str, Any], labels: Sequence[Any] | None = None, index: int = 0, head: int = 0
) -> Figure:
    """Draws which earlier steps each read of a `DeltaNet` drew on, above its gates.

    Args:
        trace: The result of `DeltaNet.trace`.
        labels: Optional name of each step, such as its word. They are drawn for up to 120 steps.
        index: The sample's place in the batch. Defaults to `0`.
        head: The head to draw. Defaults to `0`.

    Returns:
        A matplotlib `Figure`.

    Example:

        >>> trace = keras_attnmem.DeltaNet(8).trace(np.eye(3)[None])
        >>> figure = keras_attnmem.plots.delta_trace(trace, ["a", "b", "c"])
        >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
        ['a', 'b', 'c']
    """
    names = "read_weights", "write_strength", "decay"
    if not trace.keys() >= set(names):
        raise checks.refuse("trace", "the result of `DeltaNet.trace`", sorted(trace))
    batch, steps, heads = trace["decay"].shape
    checks.integer("index", index, 0, batch - 1)
    checks.integer("head", head, 0, heads - 1)
    if labels is not None and len(labels) != steps:
        raise checks.refuse("labels", f"one for each of the {steps} steps", len(labels))
    weights, strength, decay = (keras.ops.convert_to_numpy(trace[n][index, :, head]) for n in names)

    has_labels = labels is not None and steps <= MAX_LABELS
    side = 3 + 0.22 * steps if has_labels else 6
    figure = Figure((side + 1.5, side + 1.5), layout="constrained")
    reads, gates = figure.subplots(2, sharex=True, height_ratios=[side, 1.5])
    top = np.abs(weights).max(initial=1e-6)
    image = reads.imshow(weights, cmap="RdBu_r", vmin=-top, vmax=top, aspect="auto")
    figure.colorbar(image, label="factor of that step's value in the read")
    reads.set_ylabel("step that reads")
    gates.bar(range(steps), strength, label="write strength")
    gates.plot(decay, "k.-", label="share kept by decay")
    gates.set_xlabel("step that writes")
    figure.legend(loc="outside lower center", ncols=2)
    if labels is not None and has_labels:
        reads.set_yticks(range(steps), map(label, labels), **AS_TYPED)
        gates.set_xticks(range(steps), map(label, labels), rotation=90, **AS_TYPED)
    return figure
