"""All that makes the layers fast, or knows a back end or Keras's internals.

`ops`, `layers` and `models` import only those modules that run on every back end.
"""
