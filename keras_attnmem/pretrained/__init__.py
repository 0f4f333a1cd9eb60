"""A pretrained model's files, tokenizer and network, for every task that uses one."""
