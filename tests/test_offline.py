"""Log formats and off-policy estimates."""

import contextlib
import json
import math
import time

import logs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.formats import export, vw

ROWS = {
    "Item": ["a", "b", "a", "c"],
    "click": [1, 0, 0.5, 2],
    "p": [0.5, 0.25, 0.5, 0.1],
    "who": ["x", None, "y", "x"],
}
NAMES = {"action": "item", "reward": "click", "probability": "p"}


def test_estimates_by_hand():
    found = rl.evaluate(rl.read_log(ROWS, **NAMES), {"a": 0.5, "c": 0.5})
    assert found.ips.value == pytest.approx((1 + 0.5 + 10) / 4)
    assert found.snips.value == pytest.approx(11.5 / 7)
    assert found.effective_sample_size == pytest.approx(49 / 27)
    assert found.difference.value == pytest.approx(11.5 / 7 - 3.5 / 4)
    assert not found.reliable
    assert "cannot answer" in found.summary()


def test_every_form_of_fixed_rule_agrees():
    log = rl.read_log(ROWS, **NAMES, context=["who"])
    rules = [
        "a",
        {"a": 1},
        lambda context: "a",
        lambda context: {"a": 1.0},
        ["a"] * 4,
        np.array([[1.0, 0, 0]] * 4),
    ]
    assert {rl.evaluate(log, rule).ips.value for rule in rules} == {0.75}
    assert rl.evaluate(log, lambda context: "c" if context["who"] == "x" else "b").ips.value == 5


def test_the_uniform_target_on_a_uniform_log_gets_the_logs_mean():
    actions = np.random.default_rng(0).integers(4, size=500)
    costs = np.where(actions < 2, 1.0, -1.0)
    found = rl.evaluate(
        rl.read_log({"action": actions, "reward": costs, "probability": [0.25] * 500}, losses=True),
        rl.Uniform(),
    )
    assert found.ips.value == pytest.approx(-costs.mean()) == found.snips.value
    assert found.ips.high - found.ips.low == pytest.approx(2 * 1.96 / math.sqrt(500), rel=0.1)
    assert found.difference.value == pytest.approx(0)


@pytest.mark.parametrize("bad", [-0.7, 0, 1.7])
def test_impossible_probabilities_are_refused_with_their_row(bad, tmp_path):
    (tmp_path / "log.csv").write_text(f"action,reward,probability\n1,1,0.5\n\n2,0,{bad}\n")
    with pytest.raises(ValueError, match=f"row 4: the probability is {bad}"):
        rl.read_log(tmp_path / "log.csv")


@pytest.mark.parametrize("logger", logs.LOGGERS)
@pytest.mark.parametrize("kind", logs.MEANS)
def test_intervals_cover_the_truth(logger, kind):
    found = logs.coverage(logs.LOGGERS[logger], logs.MEANS[kind], 400, 100)
    assert min(found.values()) >= 0.95 - 3 * math.sqrt(0.05 * 0.95 / 100)


def test_logs_that_cannot_answer_say_so():
    fixed = rl.read_log({"action": [0, 1] * 50, "reward": [1, 0] * 50, "probability": [1] * 100})
    for target in (rl.Uniform(), "never logged", [1, 0] * 50):
        with pytest.raises(rl.CannotEvaluate, match="no overlap"):
            rl.evaluate(fixed, target)
    assert rl.evaluate(fixed, [0, 1] * 50).reliable
    unseen = rl.read_log(
        {"action": [0, 1] * 200, "reward": [1, 0] * 200, "probability": [0.5] * 400}, actions=3
    )
    found = rl.evaluate(unseen, rl.Uniform())
    assert not found.reliable
    assert found.missing_support == pytest.approx(1 / 3)
    assert all(e.low <= 1 / 3 and e.high >= 2 / 3 for e in (found.ips, found.snips, found.dr))
    with pytest.raises(rl.CannotEvaluate, match="no probabilities"):
        rl.evaluate(rl.read_log({"action": [0], "reward": [1]}), 0)


def contextual_log(rows=4000):
    rng = np.random.default_rng(0)
    x, actions = rng.normal(size=rows), rng.integers(2, size=rows)
    rewards = 3 * x + (actions == (x > 0)) + rng.normal(0, 0.1, rows)
    return {"x": x, "action": actions, "reward": rewards, "probability": np.full(rows, 0.5)}


def test_doubly_robust_is_tighter_when_contexts_predict():
    table = contextual_log()
    found = rl.evaluate(rl.read_log(table, context=["x"]), 1)
    assert found.dr.low < (3 * table["x"] + (table["x"] > 0)).mean() < found.dr.high
    assert found.dr.high - found.dr.low < 0.85 * (found.snips.high - found.snips.low)


def test_a_replayed_policy_learns_and_a_trained_agent_is_scored_on_new_rows_only():
    table = contextual_log()
    log = rl.read_log(table, context=["x"])
    assert rl.evaluate(log, rl.SquareCB()).dr.value > rl.evaluate(log, rl.Uniform()).dr.value + 0.3
    agent = rl.Agent(rl.SquareCB(), 2, seed=0)
    agent.warm_start(rl.read_log(pd.DataFrame(table)[500:1500], context=["x"]))
    found = rl.evaluate(log, agent.copy())
    assert (found.rows, agent.diagnostics()["decisions"]) == (3000, 0)
    assert found.dr.low < 1 < found.dr.high
    with pytest.raises(rl.CannotEvaluate, match="every row"):
        rl.evaluate(log[500:1500], agent)


def test_an_agent_is_not_scored_on_its_own_past(tmp_path):
    agent = rl.Agent(rl.Exp3(), 2, seed=0, store=tmp_path / "a.db", durable=False)
    agent.learn_many(agent.decide_many(50), [1] * 50)
    earlier = agent.copy()
    agent.learn_many(agent.decide_many(70), [0] * 70)
    export.export(export.store_frame(tmp_path / "a.db"), tmp_path / "a.csv")
    for name in ("a.db", "a.csv"):
        found = rl.evaluate(rl.read_log(tmp_path / name), earlier)
        assert (found.rows, found.ips.value) == (70, 0)


def test_continuous_actions():
    rng = np.random.default_rng(0)
    doses = rng.uniform(0, 10, 5000)
    table = {"action": doses, "reward": -np.abs(doses - 3), "probability": np.full(5000, 0.1)}
    log = rl.read_log(table, actions=rl.Interval(0, 10))
    agent = rl.Agent(rl.SquareCB(gamma=5, smoothing=0.2), rl.Interval(0, 10), seed=0)
    agent.warm_start(log[:300])
    expected = -sum(p * abs(sum(cell) / 2 - 3) for cell, p in agent.probabilities().items())
    for found, truth in (
        (rl.evaluate(log, 3.0, bandwidth=1), -0.5),
        (rl.evaluate(log, rl.Uniform()), -2.9),
        (rl.evaluate(log, agent), expected),
    ):
        assert all(e.low <= truth <= e.high for e in (found.ips, found.snips, found.dr))
    assert rl.evaluate(log, rl.SquareCB()).snips.value > -2
    for wrong in (3.0, rl.Agent(rl.UCB(), 3)):
        with pytest.raises(ValueError, match="densit"):
            rl.evaluate(log, wrong)


AWKWARD = ["two words", "a:b|c", 'say "hi"', "=1+1", "'=1+1'", " padded ", "", "-5", "é,;", "007"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "jsonl"])
def test_names_and_gaps_survive_an_export(suffix, tmp_path):
    agent = rl.Agent(
        rl.Exp3(), AWKWARD, seed=0, losses=True, store=tmp_path / "a.db", durable=False
    )
    contexts = [{"=key": "a|b", "gap": None}, None] * 5
    for name, context in zip(AWKWARD, contexts, strict=True):
        agent.learn(agent.decide(context, allowed=[name]), len(name) + 0.1)
    agent.decide()
    export.export(export.store_frame(tmp_path / "a.db"), tmp_path / f"a.{suffix}")
    log = rl.read_log(tmp_path / f"a.{suffix}")
    assert (log.chosen, log.actions, log.losses) == (AWKWARD, AWKWARD, True)
    assert log.rewards.tolist() == [-len(name) - 0.1 for name in AWKWARD]
    assert log.contexts == [{"=key": "a|b"}, None] * 5
    assert np.array_equal(log.allowed, np.eye(10))
    if suffix == "csv":
        cells = pl.read_csv(tmp_path / "a.csv", infer_schema=False).unpivot()["value"].drop_nulls()
        assert not cells.str.contains(r"^[=+\-@]").any()


def test_tables_in_every_format(tmp_path):
    frame = pl.DataFrame(ROWS, strict=False)
    frame.write_csv(tmp_path / "l.csv")
    frame.write_parquet(tmp_path / "l.parquet")
    frame.write_ndjson(tmp_path / "l.jsonl")
    for source in (*tmp_path.iterdir(), frame, pd.DataFrame(ROWS)):
        log = rl.read_log(source, **NAMES, context="who")
        assert (log.chosen, log.rewards.tolist()) == (ROWS["Item"], ROWS["click"])
        assert [context["who"] for context in log.each_context()] == ROWS["who"]


def read(tmp_path, text, **options):
    (tmp_path / "log").write_text(text)
    return rl.read_log(tmp_path / "log", **options)


def test_vw_single_line(tmp_path):
    log = read(
        tmp_path, "2:1.5:0.25 'tag |u:2 age:3 old |  x y:red\n1 3:-1:0.5 4 tag| x\n| unlabelled\n"
    )
    assert (log.chosen, log.rewards.tolist(), log.probabilities.tolist()) == (
        [2, 3],
        [-1.5, 1],
        [0.25, 0.5],
    )
    assert log.contexts[0] == {"u^age": 6, "u^old": 2, "x": 1, "y": "red"}
    assert log.allowed.tolist() == [[1, 1, 1, 1], [1, 0, 1, 1]]
    assert rl.evaluate(read(tmp_path, "2 1:1:0.5 | a\n2 2:3:0.5 | b\n")).ips.value == -3


def test_vw_multi_line_and_continuous(tmp_path):
    log = read(
        tmp_path,
        "shared |U day\n|A news\n9:2:0.5 |A sport\n\n|A news\n|A film\n\n"
        "shared |\n0:1:0.2 |A film\n|A news\n",
    )
    assert (log.chosen, log.contexts) == (["A sport", "A film"], [{"U^day": 1}, {}])
    assert log.allowed.tolist() == [[1, 1, 0], [1, 0, 1]]
    log = read(tmp_path, "ca 0.25:3:4.5 | a\n", actions=rl.Interval(0, 0.5))
    assert (log.chosen, log.measure, log.probabilities[0]) == ([0.25], "density", 4.5)
    with pytest.raises(ValueError, match="line 2"):
        read(tmp_path, "1:1:0.5 | a\n1:x:0.5 | b\n")


EVENT = {
    "_label_cost": -2,
    "_label_probability": 0.8,
    "_label_Action": 1,
    "_labelIndex": 1,
    "a": [2, 1],
    "p": [0.8, 0.2],
    "c": {"u": [{"age": 3}], "_multi": [{"_tag": "tea"}, {"_tag": "milk"}]},
}


def test_dsjson(tmp_path):
    events = [
        EVENT,
        EVENT
        | {
            "_labelIndex": 0,
            "_label_cost": 0,
            "_label_probability": 0.2,
            "pdrop": 0.75,
            "_skipLearn": True,
        },
    ]
    log = read(tmp_path, "\n".join(map(json.dumps, events)))
    assert (log.chosen, log.contexts[0], log.teachable.tolist()) == (
        ["milk", "tea"],
        {"u^age": 3},
        [True, False],
    )
    assert rl.evaluate(log, rl.Uniform()).ips.value == pytest.approx(2 * 0.5 / 0.8 / 5)
    with pytest.raises(ValueError, match="line 1: multi-slot"):
        read(tmp_path, json.dumps(EVENT | {"c": {"_slots": []}}))


WORDS = [
    "|",
    " ",
    " ",
    "\n",
    "\n\n",
    ":",
    "1",
    "0.5",
    "-2",
    "1:1:0.5",
    "ca",
    "shared",
    "'",
    "a",
    "nan",
    "1e999",
    "99999999999",
    "é",
]


@given(st.lists(st.sampled_from(WORDS), max_size=25), st.sampled_from([None, rl.Interval(0, 1)]))
def test_any_vw_text_gives_a_valid_log_or_a_value_error(words, space):
    with contextlib.suppress(ValueError):
        log = vw.read_vw("".join(words), "text", space)
        assert np.isfinite(log.rewards).all()
        assert (log.probabilities > 0).all()


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-3, 3)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["_multi", "_tag", "a", "action"]), inner, max_size=3)
    ),
)


@given(st.dictionaries(st.sampled_from([*EVENT, "pdrop", "_label_ca"]), JSON, max_size=2))
def test_any_dsjson_gives_a_valid_log_or_a_value_error(changes):
    with contextlib.suppress(ValueError):
        log = vw.read_dsjson(json.dumps(EVENT | changes), "text", None)
        assert 0 < log.probabilities[0] <= 1 + 1e-6
        assert log.chosen[0] in log.actions


def test_time_outs_apply_to_a_log_and_young_decisions_are_left_out(tmp_path, monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    agent = rl.Agent(rl.Uniform(), 2, timeout=60, default_reward=0, store=tmp_path / "a.db")
    agent.learn_many(agent.decide_many(100)[:10], [1] * 10)
    now[0] += 50
    agent.learn_many(agent.decide_many(100)[1:11], [1] * 10)
    now[0] += 20
    log = rl.read_log(tmp_path / "a.db")
    assert (len(log), log.rewards.mean()) == (100, 0.1)
    assert "100 decisions were left out" in log.notes[0]


def test_rows_are_known_by_id_and_never_learnt_twice(tmp_path):
    agent, challenger = (
        rl.Agent(rl.Uniform(), 2, seed=0, store=tmp_path / "a.db"),
        rl.Agent(rl.Exp3(), 2),
    )
    decisions = agent.decide_many(300)
    agent.learn_many(decisions[::2], [1] * 150)
    assert challenger.warm_start(rl.read_log(tmp_path / "a.db")) == 150
    agent.learn_many(decisions[1::2], [0] * 150)
    log = rl.read_log(tmp_path / "a.db")
    assert rl.evaluate(log, challenger).rows == 150
    assert [a.warm_start(log) for a in (challenger, challenger, agent)] == [150, 0, 0]
    plain = rl.read_log({"action": [0, 1, 1], "reward": [1, 0, 1]})
    assert [agent.warm_start(plain) for _ in range(2)] == [3, 0]


def test_a_file_keeps_booleans_codes_and_version_names(tmp_path):
    (tmp_path / "l.csv").write_text(
        "action,reward,member,zip\n1.1,TRUE,False,09999\n1.10,FALSE,True,10115\n"
    )
    log = rl.read_log(tmp_path / "l.csv", context=["member", "zip"])
    assert (log.chosen, log.rewards.tolist()) == (["1.1", "1.10"], [1, 0])
    assert next(log.each_context()) == {"member": 0, "zip": "09999"}


def test_an_export_can_go_through_pandas_and_gain_a_column(tmp_path):
    agent = rl.Agent(rl.Uniform(), ["a", "b"], seed=0, store=tmp_path / "a.db")
    agent.learn_many(agent.decide_many(6), [0.5] * 6)
    export.export(export.store_frame(tmp_path / "a.db"), tmp_path / "a.csv")
    frame = pd.read_csv(tmp_path / "a.csv").assign(revenue=7.0)
    frame.to_csv(tmp_path / "b.csv", sep=";", decimal=",", index=False)
    for source in (frame, tmp_path / "b.csv"):
        assert rl.read_log(source).rewards.tolist() == [0.5] * 6
        assert rl.read_log(source, reward="revenue", losses=True).rewards.tolist() == [-7] * 6
    with pytest.raises(ValueError, match="name none"):
        rl.read_log(tmp_path / "a.db", reward="revenue")
