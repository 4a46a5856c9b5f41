"""Files, tables and drawings of a plan."""
