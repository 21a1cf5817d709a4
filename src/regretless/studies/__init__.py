"""Grids of simulations, and policies and problems by name."""

from regretless.studies.study import Study, run_study

__all__ = ["Study", "run_study"]
