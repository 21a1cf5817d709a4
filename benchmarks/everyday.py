"""`Auto` on rewards as users have them. The suite is `suites/arms.py`, beside the data folder."""

import functools
import runpy
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import regretless as rl
from benchmarks import specialist
from benchmarks.adversarial import NAMES
from benchmarks.common import geometric_mean, regret, seconds, show, target

P = rl.problems
RUNS, PEER_RUNS, TUNING_RUNS = 100, 2, 4
MAIN = ("Adaptive", "Thompson", "SquareCB", "UCB", "Tracking")
DEFAULTS = (*MAIN, "KLUCB", "EpsilonGreedy", "E2D", "Exp3", "TsallisINF", "BroadOMD")
DEFAULTS += ("RecencyOMD", "MinorityOMD", "DiscountedUCB")


@functools.cache
def _suite(data):
    return runpy.run_path(str(data.parent / "suites" / "arms.py"))


def _case(data, index, seed):
    return _suite(data)["CASES"][index](np.random.default_rng([2027, seed]))


def _live(case, choose, learn):
    """`choose` returns an arm and whatever `learn` needs."""
    reward, played, waiting = case.rewards.item, [], []
    for t in range(len(case.rewards)):
        arm, ticket = choose()
        played.append(arm)
        waiting.append((ticket, reward(t, arm)))
        if len(waiting) == case.batch:
            for pair in waiting:
                learn(*pair)
            waiting = []
    return played


def _ours(name, case, seed):
    agent = rl.Agent(getattr(rl, name)(), case.rewards.shape[1], seed=seed)
    return _live(case, lambda: ((decision := agent.decide()).action, decision), agent.learn)


def _pymab(name, case, seed):
    """Its policies are told the rewards' mean and deviation, and whether they are 0/1."""
    from pymab import policies

    arms, rng = case.rewards.shape[1], np.random.default_rng(seed)
    noise, mean = float((case.rewards - case.means).std()), float(case.rewards.mean())
    if name == "Thompson" and np.isin(case.rewards, (0, 1)).all():
        policy = policies.BernoulliThompsonSamplingPolicy(n_arms=arms)
    elif name == "Thompson":
        precision = {"prior_precision": case.rewards.var() ** -1, "reward_precision": noise**-2}
        policy = policies.GaussianThompsonSamplingPolicy(n_arms=arms, prior_mean=mean, **precision)
    else:
        own = {"discount_factor": 0.9999} if name == "DiscountedUCB" else {}
        policy = getattr(policies, f"{name}Policy")(n_arms=arms, c=1.0, reward_scale=noise, **own)
    return _live(
        case,
        lambda: 2 * (policy.select_action(rng=rng),),
        lambda arm, reward: policy.update(action=arm, reward=reward),
    )


def _river(name, case, seed):
    from river import bandit, proba

    arms = list(range(case.rewards.shape[1]))
    if name == "EpsilonGreedy":
        policy = bandit.EpsilonGreedy(0.05, burn_in=1, seed=seed)
    else:
        policy = bandit.ThompsonSampling(proba.Gaussian(seed=seed), burn_in=30, seed=seed)
        if np.isin(case.rewards, (0, 1)).all():
            policy = bandit.ThompsonSampling(proba.Beta(seed=seed), seed=seed)
    return _live(case, lambda: 2 * (policy.pull(arms),), policy.update)


def _specialist(setting, case, seed):
    return specialist.play(case, setting, seed)


def _scores(data, index, seeds, players):
    """Return each player's share of uniform play's regret, in percent."""
    lost, chance = np.zeros(len(players)), 0.0
    for seed in seeds:
        case = _case(data, index, seed)
        means = np.broadcast_to(case.means, case.rewards.shape)
        gaps = means.max(axis=1, keepdims=True) - means
        chance += gaps.mean(axis=1).sum()
        lost += [gaps[np.arange(len(gaps)), play(what, case, seed)].sum() for play, what in players]
    return 100 * lost / chance


def _row(data, index):
    grid = [(_specialist, setting) for setting in specialist.SETTINGS]
    tuning = _scores(data, index, range(RUNS, RUNS + TUNING_RUNS), grid)
    ours, tuned = _scores(data, index, range(RUNS), [(_ours, "Auto"), grid[tuning.argmin()]])
    pymab = [(_pymab, name) for name in ("Thompson", "UCB", "DiscountedUCB")]
    river = [(_river, name) for name in ("ThompsonSampling", "EpsilonGreedy")]
    peers = [_scores(data, index, range(PEER_RUNS), each).min() for each in (pymab, river)]
    return [_suite(data)["CASES"][index].__name__, ours, tuned, tuning.min(), *peers]


def _each(function, *columns):
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        return list(pool.map(function, *columns))


def suite(data):
    rows = _each(functools.partial(_row, data), range(len(_suite(data)["CASES"])))
    means = np.mean([row[1:] for row in rows], axis=0)
    header = ["problem", "Auto", "specialist", "on its tuning runs", "pymab's best", "River's best"]
    show("Share of uniform play's regret, %", header, [*rows, ["mean", *means]])
    target("Auto on the suite, mean", means[0], most=8.3)
    target("Auto on the suite, worst problem", max(row[1] for row in rows), most=25)


def _share(problem, policy, horizon, runs):
    lost = (
        regret(problem, p, horizon, runs, "tracking_regret").sum() for p in (policy, rl.Uniform())
    )
    return 100 * next(lost) / next(lost)


def sizes(data):
    rows = []
    for arms, horizon, runs in (
        (5, 3000, 400),
        (5, 100_000, 30),
        (5, 1_000_000, 6),
        (2, 100_000, 40),
        (100, 100_000, 6),
        (1000, 100_000, 2),
    ):
        problems = [P.Clicks(arms), P.Clicks(arms, tide=0.7), P.Clicks(arms, switches=2)]
        problems += [P.Revenue(arms), P.Lottery(arms), P.Servers(arms, timeouts=True)]
        problems += [
            P.Servers(arms, outages=5),
            P.Servers(arms, tide=50),
            P.Servers(arms, drift=30),
        ]
        found = [
            [_share(p, who, horizon, runs) for p in problems] for who in (rl.Auto(), rl.Thompson())
        ]
        rows.append([f"{arms:,} arms, {horizon:,} rounds", *np.mean(found, axis=1)])
    show("Share of uniform play's regret over nine problems, %", ["size", "Auto", "Thompson"], rows)
    target("Auto over Thompson, worst size", max(row[1] / row[2] for row in rows), most=1)


def elsewhere(data):
    ratios = []
    for file in sorted(data.glob("latency/*.csv")):
        table = P.Table(np.loadtxt(file, delimiter=",", skiprows=1), True, 100)
        ours, theirs = (
            regret(table, p, measure="tracking_regret").mean() for p in (rl.Auto(), rl.Tracking())
        )
        ratios.append(ours / theirs)
    target("Auto over Tracking on latencies, worst table", max(ratios), most=1.5)
    ratios = [
        np.divide(
            *(regret(P.Sequence(name), p, runs=100).mean() for p in (rl.Auto(), rl.TsallisINF()))
        )
        for name in NAMES[:8]
    ]
    target(
        "Auto over Tsallis-INF on eight sequences, geometric mean", geometric_mean(ratios), most=0.5
    )


def _worst(data, name):
    return max(_scores(data, index, range(3), [(_ours, name)])[0] for index in range(11))


def defaults(data):
    worst = _each(functools.partial(_worst, data), DEFAULTS)
    show(
        "The worst of the first eleven problems, %",
        ["policy", "share"],
        zip(DEFAULTS, worst, strict=True),
    )
    target("the worst default", max(worst), most=100)


class _Fixed(P.everyday.Everyday):
    """The suite's problem of this name, in a form that can run for a million rounds."""

    name: str = "lottery"

    def payouts(self, rng, time):
        paid, array = P.everyday.Payouts, np.array
        if self.name == "lottery":
            return paid(array([2, 1, 0.8]), rates=array([0.02, 1, 1]), noise=array([0, 0, 0.1]))
        if self.name == "timeouts":
            risks = array([0.0005, 0.01, 0.008, 0])
            return paid(-array([80, 50, 60, 120]) - 1e4 * risks, skew=0.3, risks=risks, spike=-1e4)
        rates = array([0.02, 0.06, 0.045, 0.03, 0.008])
        return paid(rates * [55, 10, 15, 25, 80], rates=rates, skew=1.0)


def endings(data):
    rows = []
    for name in ("Auto", *MAIN):
        rows.append([name])
        for arms, kind in ((3, "lottery"), (4, "timeouts"), (5, "revenue")):
            problem = _Fixed(arms, kind)
            result = rl.simulate(problem, {"p": getattr(rl, name)()}, 10**6, RUNS, seed=2027)
            curves, truth = result.tracking_curves["p"], problem.instances(1)(None).truth
            late = (curves[:, -1] - curves[:, -2]) / (result.rounds[-1] - result.rounds[-2])
            # Losing less than half the smallest gap takes the best arm in most of those rounds.
            rows[-1].append(int((late < (truth[0] - truth[1:].max()) / 2).sum()))
    show(
        f"Runs of {RUNS} that end on the best arm",
        ["policy", "lottery", "timeouts", "revenue"],
        rows,
    )
    target("the fewest", min(min(row[1:]) for row in rows), least=0.98 * RUNS)


def speed(data):
    from pymab.policies import BernoulliThompsonSamplingPolicy

    steps, rows = 30_000, []
    luck = np.random.default_rng(0).random(steps).tolist()

    def ours(chances):
        agent = rl.Agent(rl.Auto(), len(chances), seed=0)
        for u in luck:
            decision = agent.decide()
            agent.learn(decision, 1.0 if u < chances[decision.action] else 0.0)

    def theirs(chances):
        policy, rng = BernoulliThompsonSamplingPolicy(n_arms=len(chances)), np.random.default_rng(0)
        for u in luck:
            action = policy.select_action(rng=rng)
            policy.update(action=action, reward=1.0 if u < chances[action] else 0.0)

    for arms in (10, 100, 1000):
        chances = np.linspace(0.1, 0.9, arms).tolist()
        simulate = functools.partial(
            rl.simulate, P.Bernoulli(chances), rl.Auto(), steps, 10, workers=1
        )
        live = (functools.partial(step, chances) for step in (ours, theirs))
        mine, peer, simulated = np.array(seconds(*live, simulate, repeats=4)) * 1e6 / steps
        rows.append([f"{arms:,}", mine, peer, simulated / 10])
    show("A round, µs", ["arms", "Auto, live", "pymab's Thompson, live", "Auto, simulated"], rows)
    target(
        "pymab over Auto, live, at 10 and 100 arms",
        min(row[2] / row[1] for row in rows[:2]),
        least=1,
    )
    target("simulate at 10 arms, µs", rows[0][3], most=0.5)
    target("simulate at 1,000 arms over 100", rows[2][3] / rows[1][3], most=10)


PARTS = (suite, sizes, elsewhere, defaults, endings, speed)
