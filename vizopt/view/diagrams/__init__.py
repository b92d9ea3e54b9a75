"""Diagrams of shapes, which show no graph."""
