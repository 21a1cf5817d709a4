"""Actions that come and go, for good or for one call."""

import numpy as np
import pytest

import regretless as rl

pytestmark = pytest.mark.xdist_group("catalogue")
COLOURS = ("red", "blue", "green")


def item(number):
    return f"i{number}", {
        "id": f"i{number}",
        "colour": COLOURS[number % 3],
        "price": 5 + number % 7,
    }


SHOP = dict(map(item, range(18)))


def browse(agent, rounds, offer=lambda t: None, items=SHOP, seed=0):
    """Visitors like one colour and low prices, and all like i4."""
    rng, decisions = np.random.default_rng(seed), []
    for t in range(rounds):
        likes, offered = COLOURS[rng.integers(3)], offer(t)
        decisions.append(agent.decide({"likes": likes}, actions=offered))
        name = decisions[-1].action
        chosen = (offered or items)[name]
        mean = (chosen["colour"] == likes) - 0.1 * chosen["price"] + 0.5 * (name == "i4")
        agent.learn(decisions[-1], mean + rng.normal(0, 0.2))
    return decisions


@pytest.fixture
def shop():
    agent = rl.Agent(rl.Auto(), SHOP, seed=0, floor=0.02)
    browse(agent, 1500)
    return agent


def test_a_new_item_starts_from_its_features(shop):
    new = {colour: {"colour": colour, "price": 6} for colour in COLOURS}
    shop.set_actions(new)
    for colour in COLOURS:
        assert shop.probabilities({"likes": colour})[colour] > 0.8


def test_an_item_keeps_its_history_when_it_leaves_or_its_features_change(shop):
    before = shop.estimates({"likes": "red"})
    shop.set_actions(["i0", "i1"])
    assert shop.estimates({"likes": "red"}) == {name: before[name] for name in ("i0", "i1")}
    shop.set_actions(dict(reversed(SHOP.items())))
    assert shop.estimates({"likes": "red"}) == pytest.approx(before)
    cheaper = SHOP["i4"] | {"price": 5}
    shop.set_actions({"i4": cheaper, "twin": cheaper | {"id": "twin"}})
    after = shop.estimates({"likes": "red"})
    assert after["i4"] > max(before["i4"], after["twin"]) + 0.15


def test_offering_the_standing_actions_changes_nothing(shop):
    twin = shop.copy()
    standing, offered = browse(shop, 60), browse(twin, 60, lambda t: SHOP)
    assert [d.action for d in standing] == [d.action for d in offered]
    assert twin.estimates({"likes": "red"}) == pytest.approx(shop.estimates({"likes": "red"}))


def test_a_late_reward_teaches_the_item_as_it_was_offered(shop):
    sale, context = {"i0": SHOP["i0"] | {"price": 11, "colour": "gold"}}, {"likes": "red"}
    before = shop.estimates(context)["i0"]
    decisions = shop.decide_many([context] * 30, actions=sale)
    assert {(d.action, d.probability, d.allowed) for d in decisions} == {("i0", 1, ("i0",))}
    assert shop.actions == list(SHOP)
    shop = shop.copy()
    shop.learn_many(decisions, [-1.5] * 30)
    assert shop.estimates(context, actions=sale)["i0"] == pytest.approx(-1.5, abs=0.2)
    assert shop.estimates(context)["i0"] == pytest.approx(before, abs=0.5)


def test_turnover_leaves_no_columns_behind(shop):
    for first in range(0, 300, 6):
        shop.set_actions(dict(map(item, range(first, first + 18))))
    assert shop.learner.chooser.space.features.shape == (18, 18 + 3 + 1)


def test_workers_share_a_catalogue_and_the_log_has_each_offer(tmp_path):
    def offer(t):
        return dict(map(item, range(t, t + 4 + t % 2))) if t % 3 else None

    path, smaller = tmp_path / "shop.db", dict(list(SHOP.items())[:5])
    memory, *workers = (rl.Agent(rl.Auto(), SHOP, seed=0, store=s) for s in (None, path, path))
    for agent in (memory, *workers):
        agent.set_actions(smaller)
        agent.add_action(*item(2))
    assert workers[1].learner.position == 1
    expected, found = (browse(agent, 40, offer) for agent in (memory, workers[0]))
    assert [(d.action, d.probability) for d in expected] == [
        (d.action, d.probability) for d in found
    ]
    assert workers[1].estimates({"likes": "red"}) == memory.estimates({"likes": "red"})
    log = rl.read_log(path)
    for t, mask in enumerate(log.allowed):
        assert set(np.array(log.actions)[mask]) == set(offer(t) or smaller)


@pytest.mark.parametrize("policy", [rl.Auto(), rl.Thompson(), rl.Exp3()], ids=repr)
def test_plain_names_may_come_with_a_call(policy):
    agent, rng = rl.Agent(policy, ["a", "b"], seed=0), np.random.default_rng(0)
    for t in range(600):
        decision = agent.decide(actions=["a", "x", "y"] if t % 2 else None)
        assert decision.action in ("axy" if t % 2 else "ab")
        agent.learn(decision, (decision.action in "by") + rng.normal(0, 0.1))
    agent = agent.copy()
    assert agent.actions == list(agent.probabilities()) == ["a", "b"]
    assert agent.probabilities(allowed=[True, False]) == {"a": 1}
    assert agent.probabilities(actions=["x", "y"])["y"] > 0.7
    agent.set_actions(["p", "q"])
    assert sum(agent.probabilities().values()) == pytest.approx(1)
    agent.set_actions(["x", "y"])
    assert agent.probabilities()["y"] > 0.7


def test_guests_do_not_pile_up():
    agent = rl.Agent(rl.Auto(), ["a"])
    for t in range(100):
        agent.learn(agent.decide(actions=[f"x{t}", f"y{t}"]), t % 2)
    assert agent.learner.chooser.space.size == 65


@pytest.mark.xdist_group("auto-contexts")
def test_with_contexts_a_plain_arm_returns_with_its_history():
    agent, rng = rl.Agent(rl.Auto(), ["a", "b", "c"], seed=0), np.random.default_rng(0)

    def run(rounds):
        for likes in rng.choice(["a", "b", "c"], rounds).tolist():
            decision = agent.decide({"likes": likes})
            agent.learn(decision, (decision.action == likes) + rng.normal(0, 0.2))

    run(600)
    agent.set_actions(["a", "c"])
    run(600)
    agent.set_actions(["b", "a", "c"])
    assert agent.probabilities({"likes": "b"})["b"] > 0.9
    assert agent.probabilities({"likes": "a"})["b"] < 0.1


@pytest.mark.parametrize(
    ("actions", "change", "message"),
    [
        (SHOP, lambda a: a.set_actions({}), "no actions"),
        (SHOP, lambda a: a.set_actions(["i0", "unknown"]), "features of 'unknown'"),
        (SHOP, lambda a: a.decide(actions=["typo"]), "features of 'typo'"),
        (SHOP, lambda a: a.decide(actions={"x": [1, 2]}), "as a dict"),
        (SHOP, lambda a: a.decide(actions={"x": {"price": np.inf}}), "an action's 'price'"),
        (SHOP, lambda a: a.add_action("i0", {"price": 1}), "set_actions"),
        (["a", "b"], lambda a: a.decide(actions={"c": {"price": 1}}), "no features"),
        (["a", "b"], lambda a: a.decide(actions=["c", "c"]), "twice"),
        (["a", "b"], lambda a: a.decide(allowed=["a"], actions=["c"]), "'a'"),
        (rl.Interval(0, 1), lambda a: a.decide(actions=[0.5]), "cannot be changed"),
    ],
)
def test_a_bad_catalogue_is_refused_and_changes_nothing(actions, change, message):
    agent = rl.Agent(rl.Auto(), actions)
    before = agent.actions
    with pytest.raises((ValueError, TypeError), match=message):
        change(agent)
    assert (agent.actions, agent.diagnostics()["decisions"]) == (before, 0)


def test_a_worker_may_start_with_the_catalogue_as_it_now_is(tmp_path):
    later = dict(map(item, (20, 1, 2)))
    rl.Agent(rl.Auto(), SHOP, store=tmp_path / "a.db").set_actions(later)
    assert rl.Agent(rl.Auto(), later, store=tmp_path / "a.db").actions == list(later)


def test_an_agent_with_guests_can_be_evaluated(tmp_path):
    logger, target = (
        rl.Agent(rl.Auto(), ["a"], seed=0, store=s) for s in (tmp_path / "a.db", None)
    )
    for agent in (logger, target):
        decisions = agent.decide_many(200, actions=["a", "guest"])
        agent.learn_many(decisions, [decision.action == "guest" for decision in decisions])
    assert rl.evaluate(rl.read_log(tmp_path / "a.db"), target).snips.value > 0.8
