"""From trials to error rates: `evaluate` is in `bench`, and `reproduce` in `paper`."""
