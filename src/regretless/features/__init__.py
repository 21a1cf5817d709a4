"""From users' contexts to the vectors that models read."""
