"""Numbers that say how hard a problem is."""

from regretless.analysis.coefficient import dec, igw
from regretless.analysis.eluder import eluder_dimension
from regretless.analysis.losses import describe_losses

__all__ = ["dec", "describe_losses", "eluder_dimension", "igw"]
