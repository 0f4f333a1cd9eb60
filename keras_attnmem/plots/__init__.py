"""Pictures of attention, from plain arrays. Each function returns a matplotlib `Figure`."""

from keras_attnmem.plots.figures import alignment, bleu_by_length, image_attention

__all__ = ["alignment", "bleu_by_length", "image_attention"]
