"""Action spaces."""

from regretless.spaces.arms import Vectors
from regretless.spaces.box import Box, Interval
from regretless.spaces.paths import Paths

__all__ = ["Box", "Interval", "Paths", "Vectors"]
