"""Where it all goes and how it looks: from a scene to marks."""
