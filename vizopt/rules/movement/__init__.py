"""Rules for the ops that only move data, and for the arithmetic on their sizes."""
