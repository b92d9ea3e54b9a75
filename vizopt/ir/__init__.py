"""What a graph is made of: dimensions, types, tensors and nodes. All of it is immutable."""
