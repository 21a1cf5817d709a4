"""The policy to use when there is no reason for another."""

from regretless.models import Additive, Blend
from regretless.models.changes import Outlook
from regretless.models.model import Request
from regretless.numerics.state import zeros
from regretless.policies.adversarial.scrible import Scrible
from regretless.policies.contending import Contending
from regretless.policies.drawing import Drawing
from regretless.policies.matching import Believing, Curiosity
from regretless.policies.policy import Policy
from regretless.policies.state import State
from regretless.policies.structured.fair_trial import FairTrial
from regretless.policies.structured.square_cb import SquareCB
from regretless.policies.structured.thompson import Thompson
from regretless.spaces.arms import Arms, Vectors
from regretless.spaces.bodies import Body
from regretless.spaces.paths import Paths
from regretless.spaces.space import Task


class Auto(Believing):
    """The default: it suits any rewards and any actions, and needs no settings.

    On a list of arms it learns each one's noise, how often they change and whether they move
    together. It never clips a reward, and every allowed arm has a chance, which it logs exactly.
    With contexts it learns by `Blend`, and where actions have features by `Additive`. On a box it
    is `SquareCB`; on paths, `Thompson`; and on a convex body, `Scrible`.
    """

    outlook = Outlook(changes=0.7, breadth=2.5, parting=0.05, habit=1.5, creep=0.3)
    curiosity = Curiosity(slope=2.5, bend=0.5, checks=1.5)

    def resolve(self, task: Task) -> Policy:
        if task.space.size:
            return self
        if isinstance(task.space, Body):
            return Scrible().resolve(task)
        return (Thompson() if isinstance(task.space, Paths) else SquareCB()).resolve(task)

    def start(self, task: Task) -> State:
        if not self.is_sparse(task):
            return super().start(task)
        models = Blend() if isinstance(task.space, Arms) else Additive()
        model = models.estimates(task, Request(FairTrial()))
        return Drawing(Contending(model), model, zeros(task.space.size))

    def has_separate_arms(self, task: Task) -> bool:
        return isinstance(task.space, Arms)

    def is_sparse(self, task: Task) -> bool:
        return bool(task.features and task.space.size) or isinstance(task.space, Vectors)

    def reads_contexts(self, task: Task) -> bool:
        return not isinstance(task.space, Body | Paths)
