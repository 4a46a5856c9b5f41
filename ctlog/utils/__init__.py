"""File, text and configuration helpers that do not depend on the CT data model."""
