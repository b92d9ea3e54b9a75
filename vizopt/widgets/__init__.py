"""The notebook widgets. Only this layer imports ipywidgets."""
