"""Tasks: a tokenizer, a network and its decoding, trained, saved and exported as one."""
