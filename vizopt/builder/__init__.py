"""Making graphs from terms, in Python's own ops or in a framework's."""
