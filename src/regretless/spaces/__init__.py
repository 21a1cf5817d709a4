"""Action spaces."""

from regretless.spaces.arms import Vectors
from regretless.spaces.bodies import Ball, Polytope, Simplex
from regretless.spaces.box import Box, Interval
from regretless.spaces.paths import Paths

__all__ = ["Ball", "Box", "Interval", "Paths", "Polytope", "Simplex", "Vectors"]
