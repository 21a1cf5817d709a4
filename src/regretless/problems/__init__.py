"""Problems to simulate. One that is exported here can also be named on the command line."""

from regretless.problems.adversaries import Adversary, LowerBound
from regretless.problems.arms import Bernoulli, Gaussian, Table
from regretless.problems.curves import Dosing, Pricing
from regretless.problems.everyday import Clicks, Eligibility, Lottery, Revenue, Servers
from regretless.problems.linear import Contextual, InformativeArm, RandomLinear
from regretless.problems.linear_losses import LinearLosses, LinearSequence
from regretless.problems.routing import Routing
from regretless.problems.sequences import Sequence
from regretless.problems.structured import CheatingCode, Needle, ReLU, Structured
from regretless.problems.supervised import Classification, Regression

__all__ = [
    "Adversary",
    "Bernoulli",
    "CheatingCode",
    "Classification",
    "Clicks",
    "Contextual",
    "Dosing",
    "Eligibility",
    "Gaussian",
    "InformativeArm",
    "LinearLosses",
    "LinearSequence",
    "Lottery",
    "LowerBound",
    "Needle",
    "Pricing",
    "RandomLinear",
    "ReLU",
    "Regression",
    "Revenue",
    "Routing",
    "Sequence",
    "Servers",
    "Structured",
    "Table",
]
