"""Finds the structure of a model: its modules, its layers that repeat, and the idioms in them."""
