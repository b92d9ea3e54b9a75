"""The built-in rules, a file for each family. `passes.py` puts them in order."""
