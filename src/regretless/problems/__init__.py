from regretless.problems.adversaries import Adversary, LowerBound
from regretless.problems.arms import Bernoulli, Gaussian, Table
from regretless.problems.sequences import Sequence
