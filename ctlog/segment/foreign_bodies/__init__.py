"""Metal and stone that partial volume keeps below the backends' density threshold.

These steps run on the host for every backend, on the labels that the backend has produced.
"""
