"""What kinds are made of, and what is said with them: terms and dialects."""
