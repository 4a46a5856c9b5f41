"""Reading and writing of the result directory."""
