"""`evaluate` and `inspect`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from regretless.cli import options
from regretless.cli.options import Json, Losses, Range
from regretless.report.text import Text, number

_MOST_ROWS = 40


@options.reads_table
def evaluate(
    log: Annotated[Path, Argument(help="A table, a store, VW text or DSJSON.")],
    *,
    action: Annotated[str | None, Option(help="The column of actions.")] = None,
    reward: Annotated[str | None, Option(help="The column of rewards.")] = None,
    probability: Annotated[str | None, Option(help="The column of probabilities.")] = None,
    context: Annotated[str | None, Option(help="Context columns, separated by commas.")] = None,
    actions: Annotated[
        str | None, Option(help="All possible actions, separated by commas.")
    ] = None,
    interval: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="The range of continuous actions."),
    ] = None,
    losses: Losses = False,
    policy: Annotated[str | None, Option(help="Replay this policy. By default, uniform.")] = None,
    always: Annotated[str | None, Option(help="Evaluate always taking this action.")] = None,
    agent: Annotated[Path | None, Option(help="Evaluate this saved agent or store.")] = None,
    bandwidth: Annotated[
        float | None, Option(help="The spread around a continuous --always.")
    ] = None,
    reward_range: Range = None,
    format: Annotated[str | None, Option(help="table, store, vw or dsjson.")] = None,
    as_json: Json = False,
    reading: options.ReadingOptions,
) -> None:
    """Estimate how another policy would have done on a log."""
    if sum(choice is not None for choice in (policy, always, agent)) > 1:
        raise ValueError("give only one of --policy, --always and --agent")

    import regretless as rl
    from regretless.live.agent import view_store
    from regretless.storage.connections import is_database
    from regretless.studies import specs

    space = rl.Interval(*interval) if interval else options.listed(actions)
    columns = action, reward, probability, options.listed(context)
    rows = rl.read_log(log, *columns, space, losses, format=format, **reading)
    target: object = None
    if agent is not None:
        target = view_store(agent) if is_database(agent) else rl.Agent.load(agent)
    elif always is not None:
        target = always if rows.space.size else float(always)
    elif policy is not None or rows.evaluated is None:
        target = specs.build_policy(specs.parse(policy or "uniform"), None)
    options.notify(f"Target: {'the actions that the file names' if target is None else target}.")
    result = rl.evaluate(rows, target, reward_range=reward_range, bandwidth=bandwidth)
    options.show(as_json, result.to_dict, result.summary)


def inspect(
    store: Annotated[Path, Argument(help="An agent's SQLite store.")],
    export: Annotated[
        Path | None, Option(help="Write the log to this CSV, Parquet or JSONL file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what a stored agent chose, what it learnt and what is still open."""
    options.check_outputs([store], None, export)

    from regretless.formats import export as exporting
    from regretless.live.inspection import inspect_store

    frame = exporting.store_frame(store)
    found = inspect_store(store, frame)
    if export is not None:
        exporting.export(frame, export)
        options.notify(f"Wrote {len(frame):,} decisions to {export}.")

    def cell(value: float | None) -> str:
        return "" if value is None else number(value) if isinstance(value, float) else f"{value:,}"

    def text() -> Text:
        keys = "chosen", "rewarded", "open", "mean", "probability"
        rows = [[str(row["action"]), *(cell(row[key]) for key in keys)] for row in found["actions"]]
        counts = ", ".join(
            f"{found[key]:,} {key}" for key in ("rewarded", "open", "expired", "defaulted")
        )
        mean = "mean loss" if found["losses"] else "mean reward"
        notes = [f"Policy: {found['policy']}", "The chance now is for a decision with no context."]
        notes += [
            "In the means, an open decision counts as the default reward, if there is one."
        ] * (found["open"] > 0)
        notes += [f"{len(rows) - _MOST_ROWS:,} rarer actions are not shown."] * (
            len(rows) > _MOST_ROWS
        )
        header = ["action", *keys[:3], mean, "chance now"]
        return Text(
            f"{found['decisions']:,} decisions: {counts}.", header, rows[:_MOST_ROWS], notes
        )

    options.show(as_json, lambda: found, text)
