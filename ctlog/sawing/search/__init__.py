"""The search for the most valuable plan."""
