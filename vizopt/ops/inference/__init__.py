"""What the kinds' shape functions share: broadcasting, slices, sliding windows and checks of operands."""
