"""Our policy for a best arm that is known to change."""

from regretless.models.changes import Outlook
from regretless.models.drifting import start_drifting
from regretless.policies.guard import Guarded
from regretless.policies.matching import Curiosity, Matching, start_matching
from regretless.spaces.space import Task

_OUTLOOK = Outlook(changes=6.0, breadth=2.5, parting=0.05, habit=1.0, creep=0.3)
_CURIOSITY = Curiosity(slope=2.5, bend=0.5, checks=1.2)


class Tracking(Guarded):
    """`Auto`'s method on a list of arms, expecting change from the start.

    It follows a changing best arm more closely, and pays for that when nothing changes.
    """

    revision = 2

    def start(self, task: Task) -> Matching:
        self.needs_arms(task)
        return start_matching(start_drifting(task, _OUTLOOK), _CURIOSITY)

    def covers(self, task: Task) -> bool:
        return True
