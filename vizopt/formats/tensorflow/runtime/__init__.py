"""TensorFlow as a runtime: what it can run, and how a check runs it."""
