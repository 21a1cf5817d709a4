"""The live driver."""

from regretless.live.agent import Agent
from regretless.storage.records import Decision

__all__ = ["Agent", "Decision"]
