"""E2D's regret, its game solver beside HiGHS, and the eluder search."""

import time

import numpy as np

import regretless as rl
from benchmarks.common import regret, seconds, show, target, with_error
from regretless.analysis.coefficient import _solve
from regretless.numerics.game import start_game
from regretless.numerics.jit import entry

GAP = 1e-6


def cheating_code(data):
    for runs in (100, 1500):
        rows = []
        for arms in (256, 1024)[: 2 if runs == 100 else 1]:
            problem = rl.problems.CheatingCode(arms)
            found = [
                regret(problem, rule(problem.models), 10_000, runs)
                for rule in (rl.E2D, rl.UCB, rl.Thompson)
            ]
            rows.append(
                [
                    str(arms),
                    *map(with_error, found),
                    min(found[1].mean(), found[2].mean()) / found[0].mean(),
                ]
            )
        show(
            f"Cheating code, 10,000 rounds, {runs} runs",
            ["arms", "E2D", "UCB", "Thompson", "ratio"],
            rows,
        )
        for row, least in zip(rows, (15, 25), strict=False):
            target(
                f"{row[0]} arms, {runs} runs, the better of UCB and Thompson over E2D",
                row[-1],
                least=least,
            )


def no_trick(data):
    rng, prices = np.random.default_rng(11), np.linspace(0.02, 1, 30)
    demand = [
        prices / (1 + np.exp((prices - middle) / width))
        for middle, width in rng.uniform([0.2, 0.03], [0.9, 0.2], (150, 2))
    ]
    problems = {
        "needle, 16 arms": rl.problems.Needle(16),
        "needle, 64 arms": rl.problems.Needle(64),
        "random 100 x 20": rl.problems.Structured(rng.random((100, 20))),
        "random 1,000 x 50": rl.problems.Structured(rng.random((1000, 50))),
        "demand curves, noise 1": rl.problems.Structured(demand),
        "demand curves, noise 0.1": rl.problems.Structured(demand, sigma=0.1),
    }
    rows = []
    for name, problem in problems.items():
        found = [
            regret(problem, rule(problem.models), 10_000, 200) for rule in (rl.E2D, rl.Thompson)
        ]
        rows.append([name, *map(with_error, found), found[0].mean() / found[1].mean()])
    show("Classes with no trick, 200 runs", ["class", "E2D", "Thompson", "ratio"], rows)
    target("E2D over Thompson, worst case", max(row[-1] for row in rows), most=1.15)


def games_of_a_run(table, options, rounds):
    """Return each round's game from a real run: its gamma, estimate, offsets and rows."""
    agent = rl.Agent(rl.E2D(rl.FiniteClass(table, 1), gap=GAP, **options), table.shape[1], seed=0)
    rng, games = np.random.default_rng(0), []
    for _ in range(rounds):
        decision, game = agent.decide(), agent.learner.state.game
        games.append(
            (
                float(game.v.gamma),
                game.estimate.copy(),
                game.offsets.copy(),
                game.rivals[: game.v.rivals].copy(),
            )
        )
        agent.learn(decision, rng.normal(table[len(table) // 3, decision.action]))
    return games


@entry
def _replay(game, gammas, estimates, offsets, starts, rivals):
    failures = 0
    for t in range(len(gammas)):
        game.v.gamma, game.v.rivals = gammas[t], starts[t + 1] - starts[t]
        for i in range(game.v.rivals):
            game.rivals[i] = rivals[starts[t] + i]
        for a in range(len(game.estimate)):
            game.estimate[a], game.offsets[a] = estimates[t, a], offsets[t, a]
        failures += not game.solve(GAP, 0.0)
    return failures


class Highs:
    """Only `run` is timed, which leaves out building the LP and pricing rows."""

    def __init__(self):
        import highspy

        self.api, self.solver, self.seconds, self.basis = highspy, highspy.Highs(), 0.0, None
        for option, value in (("output_flag", False), ("threads", 1), ("presolve", "off")):
            self.solver.setOptionValue(option, value)

    def solve(self, payoffs, names):
        api, (rows, columns) = self.api, payoffs.shape
        lp = api.HighsLp()
        lp.num_col_, lp.num_row_ = columns + 1, rows + 1
        lp.col_cost_ = np.eye(columns + 1)[-1]
        lp.col_lower_, lp.col_upper_ = (
            np.append(np.zeros(columns), -np.inf),
            np.full(columns + 1, np.inf),
        )
        lp.row_lower_, lp.row_upper_ = (
            np.append(np.full(rows, -np.inf), 1),
            np.append(np.zeros(rows), 1),
        )
        matrix = lp.a_matrix_
        matrix.format_, matrix.start_ = (
            api.MatrixFormat.kRowwise,
            np.arange(rows + 2) * (columns + 1),
        )
        matrix.index_ = np.tile(np.arange(columns + 1), rows + 1)
        matrix.value_ = np.block([[payoffs, -np.ones((rows, 1))], [np.ones(columns), 0]]).ravel()
        self.solver.passModel(lp)
        if self.basis is not None:
            basis, (basis.col_status, by_name) = api.HighsBasis(), self.basis
            basis.row_status = [
                by_name.get(name, api.HighsBasisStatus.kBasic) for name in [*names, -1]
            ]
            basis.alien = by_name.keys() != {*names, -1}
            self.solver.setBasis(basis)
        began = time.perf_counter()
        self.solver.run()
        self.seconds += time.perf_counter() - began
        basis, solution = self.solver.getBasis(), self.solver.getSolution()
        self.basis = basis.col_status, dict(zip([*names, -1], basis.row_status, strict=True))
        values = np.array(solution.col_value)
        return values[:-1], values[-1], np.array(solution.row_dual[:-1])


def highs_seconds(table, games, every):
    """Return the mean time a game, on the full LP and with row generation."""
    full, lazy, active = Highs(), Highs(), []
    for t, (gamma, estimate, offsets, rivals) in enumerate(games):
        means = table[rivals]
        payoffs = (
            offsets + means.max(axis=1, keepdims=True) - means - gamma * (means - estimate) ** 2
        )
        if t % (10 * every) < 10:  # The full LP is slow, so it is timed on stretches of the run.
            before = full.seconds
            full.solve(payoffs, rivals.tolist())
            full.seconds = before if t % (10 * every) == 0 and every > 1 else full.seconds
        places = np.flatnonzero(np.isin(rivals, active)).tolist() or [0]
        while True:
            p, value, duals = lazy.solve(payoffs[places], rivals[places].tolist())
            excess = payoffs @ p - value
            excess[places] = 0
            if excess.max() <= GAP:
                break
            places += [int(i) for i in np.argsort(-excess)[:12] if excess[i] > GAP]
        active = rivals[places][duals != 0]
    return full.seconds / (len(games) / every * (0.9 if every > 1 else 1)), lazy.seconds / len(
        games
    )


def solver(data):
    rng, rows = np.random.default_rng(0), []
    tables = [
        rl.problems.CheatingCode(64).table,
        rl.problems.CheatingCode(256).table,
        rng.random((1000, 50)),
        rng.random((10_000, 100)),
    ]
    for tuning, options in (("default", {}), ("theory", {"tuning": "theory", "gamma": 16})):
        for table in tables:
            games = games_of_a_run(table, options, 1000)
            columns = [np.array(column) for column in list(zip(*games, strict=True))[:3]]
            lists = (
                np.cumsum([0, *(len(game[3]) for game in games)]),
                np.concatenate([game[3] for game in games]),
            )
            game = start_game(table, table.T.copy())
            assert _replay(game, *columns, *lists) == 0
            assert _solve(game, GAP)
            mine = seconds(lambda: _replay(game, *columns, *lists))[0] / len(games)  # noqa: B023
            full, lazy = highs_seconds(
                table, games, 10 if tuning == "theory" and table.size > 10**4 else 1
            )
            rows.append(
                [
                    f"{len(table)} x {table.shape[1]}, {tuning}",
                    mine * 1e6,
                    full * 1e6,
                    lazy * 1e6,
                    full / mine,
                    lazy / mine,
                ]
            )
    header = ["game", "ours", "HiGHS, full", "row generation", "ratio, full", "ratio, rows"]
    show("One game in an E2D run of 1,000 rounds, µs", header, rows)
    target("times HiGHS on the full LP, worst case", min(row[4] for row in rows), least=50)
    target("times HiGHS with row generation, worst case", min(row[5] for row in rows), least=5)


def eluder(data):
    rl.eluder_dimension([[0, 1], [1, 0]], 0.1)
    times = []
    for seed in range(10, 16):
        table, began = np.random.default_rng(seed).random((100, 24)), time.process_time()
        assert rl.eluder_dimension(table, 0.1, 0, time_limit=60).exact
        times.append(time.process_time() - began)
    target("exact eluder dimension of six random 100 x 24 tables, slowest, s", max(times), most=5)


PARTS = [cheating_code, no_trick, solver, eluder]
