"""Our policy for a best arm that is known to change."""

from regretless.models.changes import Outlook
from regretless.policies.matching import Believing, Curiosity


class Tracking(Believing):
    """`Auto`'s method on a list of arms, expecting change from the start.

    It follows a changing best arm more closely, and pays for that when nothing changes.
    """

    revision = 2
    outlook = Outlook(changes=6.0, breadth=2.5, parting=0.05, habit=1.0, creep=0.3)
    curiosity = Curiosity(slope=2.5, bend=0.5, checks=1.2)
