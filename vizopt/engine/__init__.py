"""Rules propose, and the engine commits and records."""
