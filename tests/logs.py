"""Simulated logs whose true values are known."""

import numpy as np

import regretless as rl
from regretless.spaces.arms import Arms

LOGGERS = {
    "uniform": rl.Uniform(),
    "epsilon-greedy": rl.EpsilonGreedy(),
    "thompson": rl.Thompson(),
    "square-cb": rl.SquareCB(),
    "adaptive": rl.Adaptive(),
}
MEANS = {"dense": np.array([0.3, 0.5, 0.7]), "rare": np.array([0.01, 0.02, 0.04])}
TARGETS = {"worst": {0: 1.0}, "best": {2: 1.0}, "mixed": {0: 0.25, 1: 0.5, 2: 0.25}}


def collect(policy, means, rows, seed):
    agent, decisions = rl.Agent(policy, len(means), seed=seed), []
    outcomes = 1.0 * (np.random.default_rng(seed).random((rows, 1)) < means)
    for outcome in outcomes.tolist():
        decisions.append(agent.decide(with_probability=True))
        agent.learn(decisions[-1], outcome[decisions[-1].action])
    arms, chances = (
        np.array([d.action for d in decisions]),
        np.array([d.probability for d in decisions]),
    )
    return rl.Log(Arms(len(means)), arms, outcomes[np.arange(rows), arms], chances)


def coverage(policy, means, rows, logs):
    """Return how often each target's intervals hold the truth. A refusal claims nothing false."""
    hits = {(target, name): 0 for target in TARGETS for name in ("ips", "snips", "dr")}
    for seed in range(logs):
        log = collect(policy, means, rows, seed)
        for target, rule in TARGETS.items():
            truth = sum(means[arm] * share for arm, share in rule.items())
            try:
                found = rl.evaluate(log, rule)
            except rl.CannotEvaluate:
                found = None
            for name in ("ips", "snips", "dr"):
                estimate = found and getattr(found, name)
                hits[target, name] += found is None or estimate.low <= truth <= estimate.high
    return {key: count / logs for key, count in hits.items()}
