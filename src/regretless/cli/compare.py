"""`compare` and `demo`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from regretless.cli import options
from regretless.cli.options import Columns, Hold, Json, Losses, Plot, Range, Report, Workers


@options.reads_table
def compare(
    table: Annotated[
        Path | None, Argument(help="A row for each round, a column for each action.")
    ] = None,
    *,
    policy: Annotated[
        list[str] | None, Option(help="A policy, as in 'broad-omd(adapt_to=variance)'. Repeatable.")
    ] = None,
    problem: Annotated[str | None, Option(help="A named problem, in place of a table.")] = None,
    losses: Losses = False,
    hold: Hold = 1,
    label: Annotated[str | None, Option(help="Guess this column's label from the others.")] = None,
    target: Annotated[
        str | None, Option(help="Guess this column's number from the others.")
    ] = None,
    columns: Columns = None,
    horizon: Annotated[
        int | None, Option(help="Rounds. By default the data's length, or 10,000.")
    ] = None,
    runs: Annotated[
        int | None, Option(help="Runs of each policy. By default 20, or 5 with contexts.")
    ] = None,
    seed: int = 0,
    reward_range: Range = None,
    delay: Annotated[int, Option(help="Rounds by which each reward is late.")] = 0,
    batch: Annotated[int, Option(help="Hand over rewards only every so many rounds.")] = 1,
    floor: Annotated[float, Option(help="The least probability of each action.")] = 0.0,
    workers: Workers = None,
    plot: Plot = None,
    report: Report = None,
    save: Annotated[Path | None, Option(help="Write every run to this Parquet file.")] = None,
    as_json: Json = False,
    reading: options.ReadingOptions,
) -> None:
    """Find which policy would have done best on a table or a problem."""
    if (table is None) == (problem is None):
        raise ValueError("give a table, or a problem with --problem; see regretless list")
    if label is not None and target is not None:
        raise ValueError("give --label or --target, not both")
    if (losses or hold != 1) and (label or target or problem):
        raise ValueError("--losses and --hold apply to a table with a column for each action")
    if problem and (label or target or columns):
        raise ValueError("--label, --target and --columns apply to a table")
    options.check_outputs([table], plot, report, save)

    from regretless import problems
    from regretless.simulation import simulate
    from regretless.simulation.result import check_parquet
    from regretless.studies import sources, specs
    from regretless.studies.lineup import lineup

    if save is not None:
        check_parquet(save)
    if table is not None:
        from regretless.formats.tables import Reading

        kind: type[problems.Table | problems.Classification | problems.Regression] = problems.Table
        settings: dict[str, object] = {"losses": losses, "hold": hold}
        if label is not None:
            kind, settings = problems.Classification, {"labels": label}
        elif target is not None:
            kind, settings = problems.Regression, {"targets": target}
        settings["columns"] = options.listed(columns)
        played, notes = sources.problem(kind, table, settings, Reading(**reading))
    else:
        played, notes = specs.build_problem(specs.parse(problem or "")), []
    horizon = (played.horizon or 10_000) if horizon is None else horizon
    if policy:
        policies = {text: specs.build_policy(specs.parse(text), played) for text in policy}
    else:
        policies, told = lineup(played, max(horizon, 1))
        notes += told
    options.notify(*notes)
    runs = (5 if label or target else 20) if runs is None else runs
    result = simulate(
        played,
        policies,
        horizon,
        runs,
        seed,
        workers=workers,
        reward_range=reward_range,
        delay=delay,
        batch=batch,
        floor=floor,
    )
    options.show(
        as_json, lambda: result.to_dict() | {"actions": result.actions[:10_000]}, result.summary
    )
    if plot is not None:
        result.plot(plot)
    if report is not None:
        result.report(report, options.command_line())
    if save is not None:
        result.save(save)


def demo(plot: Plot = Path("regretless-demo.png"), as_json: Json = False) -> None:
    """Run two small experiments, and end with tables and a plot."""
    options.check_outputs([], plot)
    options.notify("The first run compiles the policies. Later runs reuse that.")

    import numpy as np

    import regretless as rl
    from regretless.report import plots

    rng = np.random.default_rng(3)
    latencies = rng.uniform(40, 90, 6) * rng.lognormal(0, 0.35, (30, 6))
    servers = rl.problems.Table(latencies, losses=True, hold=500, noise=0.1)
    drifting = {"auto": rl.Auto(), "thompson": rl.Thompson(), "exp3": rl.Exp3()}
    code = rl.problems.CheatingCode(128)
    structured = {
        "e2d": rl.E2D(code.models),
        "ucb": rl.UCB(code.models),
        "thompson": rl.Thompson(code.models),
    }
    results = {
        "Six servers whose latencies change": rl.simulate(servers, drifting, runs=20),
        "128 arms, and 7 poor ones that reveal the best": rl.simulate(
            code, structured, 3000, runs=20
        ),
    }
    options.show(
        as_json,
        lambda: {title: result.to_dict() for title, result in results.items()},
        lambda: "\n\n".join(f"== {title}\n{result}" for title, result in results.items()),
    )
    if plot is not None:
        plots.curve_panels(plot, {title: result.comparison() for title, result in results.items()})
        options.notify(f"The plot is in {plot}.")
