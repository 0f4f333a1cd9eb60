"""The attention layers, and the decoder and the pointer that use them."""
