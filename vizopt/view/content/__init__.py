"""What a picture shows, with no positions and no colours."""
