"""A summary of a store, made without writing to it."""

from typing import Any

import msgspec
import polars as pl

from regretless.base.files import PathLike
from regretless.live.agent import view_store
from regretless.live.saving import NeedsPolicy
from regretless.storage.cells import to_json

_INTERVAL_BINS = 10


def inspect_store(path: PathLike, frame: pl.DataFrame) -> dict[str, Any]:
    """Return counts, and a row for each action. `frame` is the store's table."""
    about = msgspec.json.decode(frame["about"][0]) if len(frame) else {}
    policy, chances = "your own code, which cannot be loaded from here", {}
    try:
        with view_store(path) as agent:
            policy = repr(agent.policy)
            if isinstance(agent.actions, list):
                chances = {to_json(name): chance for name, chance in agent.probabilities().items()}
    except NeedsPolicy:
        pass
    action = pl.col("action")
    if "bounds" in about and not isinstance(about["bounds"][0], list):
        low, high = about["bounds"]
        step = (high - low) / _INTERVAL_BINS
        names = {
            i: f'"{low + i * step:.4g} to {low + (i + 1) * step:.4g}"'
            for i in range(_INTERVAL_BINS)
        }
        action = (
            ((action.cast(pl.Float64) - low) // step)
            .cast(pl.Int64)
            .clip(0, _INTERVAL_BINS - 1)
            .replace_strict(names)
        )
    status = pl.col("status")
    reward = pl.col("reward")
    if about.get("default_reward") is not None:  # Or the good news would be all that counts.
        reward = reward.fill_null(about["default_reward"])
    groups = frame.group_by(action).agg(
        chosen=pl.len(),
        rewarded=(status == "rewarded").sum(),
        open=(status == "open").sum(),
        mean=reward.mean(),
    )
    rows = {
        row["action"]: row
        for row in groups.sort("chosen", "action", descending=[True, False]).head(10_000).to_dicts()
    }
    for name in chances:
        rows.setdefault(name, {"chosen": 0, "rewarded": 0, "open": 0, "mean": None})
    counts = {
        name: int((frame["status"] == name).sum())
        for name in ("rewarded", "open", "expired", "defaulted")
    }
    return {
        "decisions": len(frame),
        **counts,
        "losses": about.get("losses", False),
        "policy": policy,
        "actions": [
            row | {"action": msgspec.json.decode(name), "probability": chances.get(name)}
            for name, row in rows.items()
        ],
    }
