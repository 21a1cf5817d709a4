"""The live driver."""

from regretless.live.agent import Agent
from regretless.live.decision import Decision

__all__ = ["Agent", "Decision"]
