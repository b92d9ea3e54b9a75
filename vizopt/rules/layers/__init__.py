"""Rules that know the layers of a neural network."""
