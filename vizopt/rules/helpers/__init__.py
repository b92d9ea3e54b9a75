"""What several rules share. There is no rule in here."""
