"""Simulated CT scans of logs, with true labels."""

from ctlog.simulate.sawlog import SimulatedLog, simulate_log
from ctlog.simulate.scene import TrueKnot
from ctlog.simulate.species import MOISTURES, SPECIES

__all__ = ["MOISTURES", "SPECIES", "SimulatedLog", "TrueKnot", "simulate_log"]
