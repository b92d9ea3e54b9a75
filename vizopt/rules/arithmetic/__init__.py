"""Rules of algebra."""
