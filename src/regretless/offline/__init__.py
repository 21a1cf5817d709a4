"""Evaluation on logs."""

from regretless.formats.log import Log
from regretless.formats.read_log import read_log
from regretless.offline.evaluation import CannotEvaluate, Evaluation, evaluate

__all__ = ["CannotEvaluate", "Evaluation", "Log", "evaluate", "read_log"]
