"""Verdicts on runs, counterexamples to rules, and differences between graphs."""
