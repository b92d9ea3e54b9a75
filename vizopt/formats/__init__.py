"""Model files: loading, saving, and each framework's spellings of the kinds."""
