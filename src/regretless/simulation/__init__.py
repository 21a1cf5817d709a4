"""The simulation driver."""

from regretless.simulation.driver import simulate
from regretless.simulation.result import Result

__all__ = ["Result", "simulate"]
