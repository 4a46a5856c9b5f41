"""The HTTP layer: listening address, request validation and HTML."""
