"""An optimizer for tensor graphs that you can watch."""
