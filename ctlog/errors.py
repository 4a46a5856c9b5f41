"""Exceptions for invalid input. Messages state the expected and actual values, and a remedy."""


class CtlogError(Exception):
    """Invalid input. The command line prints the message and exits with status 2."""


class ScanError(CtlogError):
    """A scan cannot be read, or contains no log."""


class CalibrationError(CtlogError):
    """A calibration cannot be read or fitted."""


class ModelError(CtlogError):
    """A model cannot be found, read or trained."""


class ResultError(CtlogError):
    """A result directory cannot be read or written."""
