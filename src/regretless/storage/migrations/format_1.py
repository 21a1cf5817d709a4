"""Saved agents and snapshots of format 1, which had bare tickets, no shapes and no revisions."""

import numpy as np

from regretless.base.packing import Content
from regretless.base.settings import MODULE
from regretless.storage.records import ticket_header


def settings(data: Content) -> Content:
    """Format 1 did not say whose a policy's class was, so it may be a user's of the same name."""

    def mark(value: object) -> object:
        if isinstance(value, dict) and "type" in value:
            return {name: mark(item) for name, item in value.items()} | {MODULE: ""}
        return value

    return data | {"policy": mark(data["policy"])}


def ticket(setup: Content, numbers: bytes) -> bytes:
    """Name the fields of a ticket, which was a point followed by the policy's notes."""
    count, policy = len(numbers) // 8, setup["policy"]["type"]
    notes = {
        "Own": {"length": 1, "note": 8},
        "E2D": {"value": 1},
        "Scrible": {"direction": count // 2},
        "BroadOMD": dict.fromkeys(("epoch", "explored", "share", "each"), 1),
        "MirrorDescent": dict.fromkeys(("epoch", "explored", "share", "each"), 1),
    }.get(policy, {"notes": count} if "names" in setup["actions"] else {})
    return ticket_header({"point": count - sum(notes.values())} | notes) + numbers if count else b""


def learner(data: Content, position: int) -> Content:
    """Statistics get no shape: each is flat, and laid out as revision 1 has it."""
    return settings(data) | {
        "position": position,
        "revisions": {},
        "receipts": data["seen"],
        "statistics": {name: [None, flat] for name, flat in data["statistics"].items()},
        "successor": None,
        "bench": [],
        "presuming": [[]],
        "presumed": np.zeros(0, np.int64),
    }


def agent(content: Content) -> Content:
    """Ids were the decisions' numbers."""
    opened = [
        [decision, decision[0], context, ticket(content["settings"], numbers), time]
        for decision, context, numbers, time in content["open"]
    ]
    return {
        "settings": settings(content["settings"]),
        "learner": learner(content["learner"], 0),
        "decisions": content["next_id"],
        "counted": content["next_id"],
        "forgotten": 0,
        "open": opened,
        "recent": content["recent"],
    }
