"""The default for contexts, on rewards and keys as businesses have them."""

import datetime
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.base import limits
from regretless.base.flattening import flatten
from regretless.features.tokens import tokens_of
from regretless.models import additive
from regretless.models.link import IDENTITY, LOG, LOGIT

pytestmark = pytest.mark.xdist_group("auto-contexts")


def lost(agent, rounds, step, seed=0, last=None, allowed=lambda t: None):
    """Return the share of uniform play's regret. `step` gives a context, means and rewards."""
    rng, regret, uniform = np.random.default_rng(seed), 0.0, 0.0
    for t in range(rounds):
        context, means, rewards = step(rng, t)
        decision = agent.decide(context, allowed(t))
        agent.learn(decision, rewards[decision.action])
        if t >= rounds - (last or rounds):
            regret += max(means) - means[decision.action]
            uniform += max(means) - sum(means) / len(means)
    return regret / uniform


def clicks(rng, context, means):
    return context, means, (rng.random(len(means)) < means).tolist()


def one_of(rng, context, best, arms=3):
    return clicks(rng, context, [0.8 if arm == best else 0.2 for arm in range(arms)])


def auto(arms=3, **options):
    return rl.Agent(rl.Auto(), arms, **{"seed": 0} | options)


def effects(agent):
    return agent.learner.chooser.runner.effects


def test_what_the_context_does_to_all_arms_is_learnt_once():
    def step(rng, t):
        country, spend = rng.integers(30), rng.lognormal(3)
        keen = 0.05 * math.exp(math.sin(country)) * min(spend / 20, 4) ** 0.5
        context = {"country": f"c{country}", "spend": spend, "visit": f"v{t}"}
        return clicks(rng, context, [keen, 1.1 * keen, 1.7 * keen])

    assert np.mean([lost(auto(seed=seed), 8000, step, seed, 3000) for seed in range(3)]) < 0.2


def test_a_key_may_have_thousands_of_values():
    def step(rng, t):
        store = rng.integers(1000)
        return one_of(rng, {"store": f"s{store}"}, store % 3)

    agent = auto()
    assert lost(agent, 25_000, step, last=2000) < 0.2
    assert agent.copy().estimates({"store": "s999"}) == agent.estimates({"store": "s999"})


KINDS = {
    "text": lambda rng, best: " ".join([*map(str, rng.integers(300, size=12)), f"Topic{best}!"]),
    "unspaced text": lambda rng, best: "".join(
        [*map(chr, 0x4E10 + rng.integers(200, size=15)), chr(0x4E00 + best)]
    ),
    "tags": lambda rng, best: [f"tag{rng.integers(5000)}", f"likes{best}.{rng.integers(60)}"],
    "counts": lambda rng, best: {f"w{rng.integers(5000)}": 1, f"t{best}.{rng.integers(60)}": 2},
    "hour": lambda rng, best: datetime.datetime(2026, 5, rng.integers(1, 29), 8 * best + 3),
    "weekday": lambda rng, best: datetime.date(2026, 5, 7 * rng.integers(4) + best + 1),
    "embedding": lambda rng, best: np.sin(np.arange(384) * (best + 1)) + rng.normal(0, 2, 384),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_value_teaches_even_if_it_comes_late(kind):
    def step(rng, t):
        best = int(rng.integers(3))
        late = {"value": KINDS[kind](rng, best)} if t > 600 else {}
        return one_of(rng, {"age": rng.normal()} | late, best)

    assert lost(auto(), 2500 if kind == "embedding" else 5000, step, last=500) < 0.25


@pytest.mark.parametrize("kind", ["text", "embedding"])
def test_late_text_and_vectors_reach_a_dense_model_too(kind):
    def step(rng, t):
        best = int(rng.integers(3))
        return one_of(rng, {"age": 1} | ({"value": KINDS[kind](rng, best)} if t > 5 else {}), best)

    assert lost(rl.Agent(rl.SquareCB(rl.Linear()), 3, seed=0), 1500, step, last=300) < 0.3


def test_words_ignore_case_punctuation_order_and_repeats():
    plain = tokens_of("q", "où est the red mug")
    assert len(plain) == 5
    assert sorted(tokens_of("q", "The RED mug — “OÙ” est, the mug?")) == sorted(plain)
    assert not set(plain) & set(tokens_of("other", "où est the red mug"))


def test_a_table_of_text_can_be_simulated():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=1500)
    problem = rl.problems.Classification([{"q": KINDS["text"](rng, y)} for y in labels], labels)
    assert rl.simulate(problem, {"p": rl.Auto()}, runs=1).mean_reward["p"][0] > 0.9


PAYMENTS = {
    "clicks": (LOGIT, lambda rng, mean: rng.random() < mean / 4),
    "revenue": (LOG, lambda rng, mean: (rng.random() < mean / 4) * rng.lognormal(3, 0.5)),
    "latency": (LOG, lambda rng, mean: -rng.lognormal(4, 0.5) / mean),
    "profit": (IDENTITY, lambda rng, mean: rng.normal(mean - 1.2, 1)),
}


@pytest.mark.parametrize("kind", PAYMENTS)
def test_the_link_suits_the_rewards_and_finds_a_curve(kind):
    def step(rng, t):
        x = rng.uniform(-2, 2)
        means = [1.0, 2.0 if abs(x) > 1 else 0.4]
        return {"x": x}, means, [PAYMENTS[kind][1](rng, mean) for mean in means]

    agent = auto(2)
    assert lost(agent, 8000, step, last=2000) < 0.25
    assert effects(agent).link.v.kind == PAYMENTS[kind][0]


def test_an_odd_reward_after_many_clicks_loses_nothing():
    def step(rng, t):
        segment = rng.integers(3)
        return one_of(rng, {"segment": f"s{segment}"}, segment)

    agent = auto()
    lost(agent, 2000, step)
    agent.learn(agent.decide({"segment": "s0"}), 2.5)
    assert effects(agent).link.v.kind != LOGIT
    assert lost(agent, 100, step, seed=1) < 0.1


@pytest.mark.parametrize("together", [False, True], ids=["additive", "interaction"])
def test_a_change_of_tastes_is_followed(together):
    def step(rng, t):
        x = rng.normal(size=2)
        return one_of(rng, x, (x[0] * (x[1] if together else 1) > 0) != (t > 8000), arms=2)

    assert lost(auto(2), 12_000, step, last=1500) < 0.35


def test_an_interaction_stays_learnt_once_play_has_settled():
    def step(rng, t):
        u, v = rng.integers(2, size=2)
        return clicks(
            rng, {"u": "ab"[u], "v": "cd"[v]}, [0.5 - 0.3 * (a != u ^ v) for a in range(3)]
        )

    for seed in range(3):
        agent = auto(seed=seed)
        lost(agent, 3000, step, seed)
        # Relearning it costs about half of what uniform play loses.
        assert max(lost(agent, 1000, step, 10 * seed + part) for part in range(1, 6)) < 0.25


def test_many_arms_may_come_after_the_first_context():
    def step(rng, t):
        return one_of(rng, {"x": t % 2}, t % 2, len(agent.actions))

    agent = auto(2)
    lost(agent, 300, step)
    before = agent.estimates({"x": 1})
    agent.set_actions(400)
    assert agent.copy().estimates({"x": 1})[1] == pytest.approx(before[1])


def test_a_rare_segment_is_found():
    def step(rng, t):
        rare = rng.random() < 0.05
        return clicks(
            rng, {"device": "tv" if rare else "ab"[t % 2]}, [0.3, 0.2, 0.9 if rare else 0.1]
        )

    agent = auto()
    lost(agent, 10_000, step)
    assert agent.probabilities({"device": "tv"})[2] > 0.9


def test_a_jackpot_is_found_beside_a_steady_fee():
    def step(rng, t):
        return {"x": rng.normal()}, [1, 3], [1, 60 * (rng.random() < 0.05)]

    assert np.mean([lost(auto(2, seed=s), 8000, step, s, 2000) for s in range(3)]) < 0.3


def forage(agent, seed, rounds=1500):
    """Eating pays 5, but for some mixes of twelve traits it is as likely to pay -35."""
    kinds = np.random.default_rng(seed).integers(3, size=(24, 12))

    def step(rng, t):
        kind = rng.integers(24)
        safe = kind % 2 and t >= 4  # The first four go badly.
        eaten = 5 if safe or (rng.random() < 0.5 and t >= 4) else -35
        context = {f"trait {i}": f"v{value}" for i, value in enumerate(kinds[kind])}
        estimates.extend(agent.estimates(context).values() if t % 20 == 19 else ())
        return context, [0, 5 if safe else -15], [0, eaten]

    estimates = []
    return lost(agent, rounds, step, seed, last=500), estimates


@pytest.mark.parametrize("policy", [rl.Auto(), rl.SquareCB(rl.Linear())], ids=str)
def test_early_losses_do_not_lock_out_an_arm_that_mostly_wins(policy):
    # Never eating scores 0.5.
    shares = [forage(rl.Agent(policy, 2, seed=seed), seed)[0] for seed in range(10)]
    assert np.mean(shares) < 0.21


def test_losses_that_turn_the_average_negative_do_not_ruin_the_link():
    def step(rng, t):
        risky = rng.random() < 0.1
        paid = -200 if risky and rng.random() < 0.2 else rng.normal(1, 0.1)
        return {"risky": str(risky)}, [0, -39 if risky else 1], [0, paid]

    for seed in range(8):
        agent = auto(2, seed=seed)
        lost(agent, 3000, step, seed)
        assert agent.probabilities({"risky": "False"})[1] > 0.5


def test_keys_that_go_together_carry_no_estimate_far_beyond_every_reward():
    estimates = [forage(auto(2, seed=seed), seed, 500)[1] for seed in range(10)]
    assert np.abs(np.array(estimates) + 15).max() < 60


def test_common_words_do_not_drown_telling_ones():
    def step(rng, t):
        topic, common = rng.integers(6), np.minimum(rng.zipf(1.2, 40), 5000)
        words = [f"t{topic}x{word}" for word in rng.integers(5, size=2)]
        context = {"prompt": " ".join([*words, *(f"w{word}" for word in common)])}
        return clicks(rng, context, [0.5 if arm == topic % 3 else 0.25 for arm in range(3)])

    assert np.mean([lost(auto(seed=seed), 6000, step, seed, 2000) for seed in range(3)]) < 0.2


def test_an_arm_is_no_better_for_being_allowed_only_in_good_rounds():
    def step(rng, t):
        return clicks(rng, {"x": rng.normal()}, [0.6, 0.75] if t % 4 == 0 else [0.0, 0.1])

    agent = auto(2)
    lost(agent, 6000, step, allowed=lambda t: None if t % 4 == 0 else [1])
    assert agent.probabilities({"x": 0.0})[1] > 0.8


def test_values_that_never_recur_make_way_for_those_that_do(monkeypatch):
    monkeypatch.setattr(additive, "MOST_SITES", 1024)

    def step(rng, t):
        segment = rng.integers(3)
        return one_of(rng, {"segment": f"s{segment}", "visit": f"v{t}"}, segment)

    rows = [step(np.random.default_rng(t), t)[0] for t in range(4000)]
    problem = rl.problems.Classification(rows, [row["segment"] for row in rows])
    assert rl.simulate(problem, {"p": rl.Auto()}, runs=1).mean_reward["p"][0] > 0.98


def test_a_store_follows_the_same_growth_as_memory(tmp_path):
    def step(rng, t):
        return one_of(rng, {"q": KINDS["text"](rng, t % 3)}, t % 3)

    memory = auto()
    for part in range(3):
        with auto(store=tmp_path / "a.db", durable=False) as stored:
            assert lost(stored, 150, step, part) == lost(memory, 150, step, part)
    assert memory.learner.chooser.task.room > 1024


SIZES = st.sampled_from([0.0, 1.0, -1.0, 0.5, 1e6, -1e6, 1e-9, 1e-300, 5e-324, 1e99])


@given(st.lists(st.tuples(st.one_of(st.none(), SIZES, st.text(max_size=9)), SIZES), min_size=15))
def test_any_mix_of_sizes_keeps_probabilities_valid(rounds):
    agent = auto()
    for value, reward in rounds:
        decision = agent.decide({"a": value})
        assert 0 < decision.probability <= 1
        agent.learn(decision, reward)


def test_dates_sets_and_narrow_floats_are_flattened():
    monday = datetime.datetime(2026, 5, 4, 17, 30)
    for when in (monday, np.datetime64(monday, "ns"), pd.Timestamp(monday)):
        assert flatten({"at": when}) == {"at.hour": 17, "at.weekday": "Mon"}
    missing = {"a": pd.NaT, "b": np.datetime64("NaT"), "c": Decimal("NaN"), "d": np.float32("nan")}
    assert flatten(missing) == {}
    odd = {"wait": datetime.timedelta(minutes=1), "tags": {"tea"}, "x": np.float32(0.5)}
    assert flatten(odd) == {"wait": 60, "tags.tea": "tea", "x": 0.5}


def nested(levels):
    return {"a": nested(levels - 1) if levels > 1 else 1}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.float32("inf"), "missing value"),
        (Decimal("Infinity"), "missing value"),
        ([0.5] * 20 + [math.inf], "missing value"),
        (np.broadcast_to(0.0, (4000, 4000, 3)), "too many features"),
        ([[0.5] * 3000] * 3000, "too many features"),
        (nested(limits.NESTING), "nesting"),
        ("x" * (limits.TEXT + 1), "characters"),
    ],
    ids=range(7),
)
def test_bad_values_are_refused(value, message):
    assert flatten(nested(limits.NESTING))
    with pytest.raises(ValueError, match=message):
        flatten({"value": value})
