"""Pictures and pages of what a model attended to, from a task or from plain arrays."""

from keras_attnmem.plots.delta_figure import delta_trace
from keras_attnmem.plots.figures import (
    alignment,
    bleu_by_length,
    image_attention,
    learning_curves,
)
from keras_attnmem.plots.report import Report, save
from keras_attnmem.plots.task_views import explain
from keras_attnmem.plots.views import Panel, View

__all__ = [
    "Panel",
    "Report",
    "View",
    "alignment",
    "bleu_by_length",
    "delta_trace",
    "explain",
    "image_attention",
    "learning_curves",
    "save",
]
