"""Checking one rule, on random graphs."""
