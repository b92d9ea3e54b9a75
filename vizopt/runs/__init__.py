"""What users hold after `optimize` or `diff`, and what can be asked of it."""
