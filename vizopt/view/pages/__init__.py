"""HTML: the player, the page around it, and the rules' cards."""
