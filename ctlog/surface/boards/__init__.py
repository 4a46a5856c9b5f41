"""Inspection of sawn boards from photos. `board` and `store` need no optional dependency."""
