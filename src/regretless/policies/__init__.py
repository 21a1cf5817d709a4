"""Policies. One that is exported here works in every driver and on the command line."""

from regretless.policies import mirror
from regretless.policies.adversarial.adaptive import Adaptive
from regretless.policies.adversarial.broad_omd import BroadOMD
from regretless.policies.adversarial.discounted_ucb import DiscountedUCB
from regretless.policies.adversarial.exp3 import Exp3
from regretless.policies.adversarial.minority_omd import MinorityOMD
from regretless.policies.adversarial.recency_omd import RecencyOMD
from regretless.policies.adversarial.scrible import Scrible
from regretless.policies.adversarial.tracking import Tracking
from regretless.policies.adversarial.tsallis_inf import TsallisINF
from regretless.policies.auto import Auto
from regretless.policies.own import Ticket
from regretless.policies.policy import Policy
from regretless.policies.stochastic.kl_ucb import KLUCB
from regretless.policies.stochastic.uniform import Uniform
from regretless.policies.structured.e2d import E2D
from regretless.policies.structured.epsilon_greedy import EpsilonGreedy
from regretless.policies.structured.square_cb import SquareCB
from regretless.policies.structured.thompson import Thompson
from regretless.policies.structured.ucb import UCB

__all__ = [
    "E2D",
    "KLUCB",
    "UCB",
    "Adaptive",
    "Auto",
    "BroadOMD",
    "DiscountedUCB",
    "EpsilonGreedy",
    "Exp3",
    "MinorityOMD",
    "Policy",
    "RecencyOMD",
    "Scrible",
    "SquareCB",
    "Thompson",
    "Ticket",
    "Tracking",
    "TsallisINF",
    "Uniform",
    "mirror",
]
