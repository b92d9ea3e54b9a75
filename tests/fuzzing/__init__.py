"""The parts of `tests/fuzz.py`. Only `cases` and `judging` import vizopt, so the rest cannot share its assumptions."""
