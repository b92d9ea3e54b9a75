"""The widgets behind `vizopt.teach`."""
