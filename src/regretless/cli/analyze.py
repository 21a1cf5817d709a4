"""`analyze`."""

import dataclasses
from pathlib import Path
from typing import Annotated

from typer import Argument

from regretless.cli import options
from regretless.cli.options import Columns, Hold, Json, Losses
from regretless.report.text import Text, number


@options.reads_table
def analyze(
    table: Annotated[Path, Argument(help="A row for each round, a column for each action.")],
    *,
    losses: Losses = False,
    hold: Hold = 1,
    columns: Columns = None,
    as_json: Json = False,
    reading: options.ReadingOptions,
) -> None:
    """Measure how easy a table is, and say which policy to try."""
    from regretless.analysis import describe_losses

    names, values = options.read_arms(table, reading, columns)
    if not losses:
        options.notify(
            f"Read as rewards. A loss is the shortfall from the highest, {values.max():g}."
        )
    s = describe_losses(values if losses else values.max() - values, hold)
    arms = dict(zip(names, zip(s.losses, s.variances, s.paths, strict=True), strict=True))

    def data() -> dict[str, object]:
        scalars = {k: v for k, v in vars(s).items() if isinstance(v, int | float)}
        return scalars | {
            "best_arm": names[s.best_arm],
            "arms": {
                n: dict(zip(("loss", "variance", "path"), row, strict=True))
                for n, row in arms.items()
            },
            "bounds": list(map(dataclasses.asdict, s.bounds)),
            "try": s.advice[0],
            "reason": s.advice[1],
        }

    def text() -> str:
        rows = [
            [name, *map(number, row)] for name, row in sorted(arms.items(), key=lambda a: a[1][0])
        ]
        totals = [
            f"Total path V1 {number(s.total_path)}, maximum path Vinf {number(s.max_path)}, "
            f"gap {number(s.gap)}.",
            f"Taking each round's best would lose {number(s.tracking_loss)}.",
        ]
        bounds = [
            [b.policy, b.formula, number(b.value), "rate" if b.is_rate else "worst case"]
            for b in s.bounds
        ]
        closing = [
            "A rate leaves out constants, which can be large.",
            f"Try {s.advice[0]}: {s.advice[1]}.",
        ]
        first = Text(
            f"{s.rounds:,} rounds.", ["action", "loss L", "variance Q", "path V"], rows, totals
        )
        title = f"Bounds on regret against the best action, {names[s.best_arm]} (*):"
        return f"{first}\n\n{Text(title, ['policy', 'bound', 'here', 'kind'], bounds, closing)}"

    options.show(as_json, data, text)
