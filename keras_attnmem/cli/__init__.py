"""The `keras-attnmem` command: argument parsing and printing."""
