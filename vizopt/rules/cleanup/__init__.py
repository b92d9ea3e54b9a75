"""Rules that remove what computes nothing new: copies, duplicates, constants and known branches."""
