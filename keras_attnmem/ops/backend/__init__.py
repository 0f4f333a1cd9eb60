"""What knows the back end. The rest of `ops`, `layers` and `models` uses `keras.ops` alone."""
