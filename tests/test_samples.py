"""Files that released versions wrote. They must open whole, and prefer what they preferred.

`samples/write.py` writes them. To try more than are kept here, run it under a release and name
its folder in REGRETLESS_SAMPLES.
"""

import json
import os
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from samples import write

import regretless as rl
from regretless.base import packing
from regretless.storage.database import Database
from regretless.storage.migrations.revisions import revisions_of
from regretless.storage.sqlite import SqliteLog

SAMPLES = Path(os.environ.get("REGRETLESS_SAMPLES") or Path(__file__).parent / "samples")
RECORDS = [path for path in sorted(SAMPLES.rglob("*.json")) if len(path.suffixes) == 2]
FIRST = [path for path in sorted(SAMPLES.rglob("*.json")) if len(path.suffixes) == 1]


def name(path):
    return f"{path.parent.name}/{path.stem}"


def opened(file, policy=None):
    return (rl.Agent.open if file.suffix == ".db" else rl.Agent.load)(file, policy)


def revisions(file):
    if file.suffix == ".db":
        with closing(SqliteLog(Database(file, writable=False))) as log:
            return log.about().revisions
    return packing.unpack(file.read_bytes(), "it")["learner"].get("revisions", {})


def same(found, expected):
    assert found.keys() == expected.keys()
    for part, values in expected.items():
        np.testing.assert_allclose(found[part], values, atol=1e-6)


def is_alike(found, expected):
    """It would play much what it did, or by its old estimates something nearly as good.

    The guard may at first owe the other actions some pulls.
    """
    if "probabilities" not in expected:
        return np.allclose(found["actions"], expected["actions"], atol=1e-6)
    overlap = np.minimum(found["probabilities"], expected["probabilities"]).sum()
    if overlap > 0.7 or not expected["estimates"]:
        return overlap > 0.5
    # A store that relearns may lay its many cells out afresh, and they then have no old estimates.
    moved = len(found["estimates"]) > 8 and not np.allclose(
        found["estimates"], expected["estimates"]
    )
    then = np.dot(expected["probabilities"], expected["estimates"])
    now = np.dot(found["probabilities"], (found if moved else expected)["estimates"])
    return now > then - 0.05 * np.ptp(expected["estimates"])


@pytest.mark.parametrize("record", RECORDS, ids=name)
def test_a_sample_opens_whole(record, tmp_path):
    expected = json.loads(record.read_text())
    file = Path(shutil.copy(record.with_suffix(""), tmp_path))
    policy, actions, contextual = write.cases()[file.stem]
    store = file if file.suffix == ".db" else None
    if store:  # Reading must not migrate it under its writers.
        before = file.read_bytes()
        assert write.logged(store) == expected["contents"]["log"]
        assert file.read_bytes() == before
    stored = revisions(file)
    for _ in range(2):
        agent = opened(file, policy)
        unchanged = revisions_of(agent.policy).items() <= stored.items()
        assert write.contents(agent, store) == expected["contents"]
        opinion = write.opinion(agent, expected["context"])
        if unchanged:  # If this fails, an algorithm has changed, and its revision must be raised.
            same(opinion, expected["opinion"])
            same(write.carried_on(agent, expected["context"]), expected["later"])
        elif not is_alike(opinion, expected["opinion"]):  # It may first retry a doubtful action.
            np.testing.assert_allclose(opinion["estimates"], expected["opinion"]["estimates"])
            assert is_alike(write.carried_on(agent, expected["context"]), expected["later"])
        agent.close() if store else agent.save(file)

    assert agent.learn(*expected["rewarded"]) == "repeated"
    if expected["warm"]:
        assert agent.warm_start(write.old_log(actions, contextual)) == 0
    for decision in agent.open_decisions():
        assert agent.learn(decision.id, write.mean(decision.action, None)) == "learnt"
    decision = agent.decide(expected["context"])
    assert agent.learn(decision.id, write.mean(decision.action, None)) == "learnt"
    assert agent.open_decisions() == []


@pytest.mark.parametrize("record", FIRST, ids=name)
def test_a_sample_carries_on(record, tmp_path):
    expected = json.loads(record.read_text())
    agent = opened(Path(shutil.copy(record.with_name(expected["file"]), tmp_path)))
    assert agent.learn(expected["pending"], 0.5) == "learnt"
    found = agent.probabilities(expected["context"])
    assert np.minimum(list(found.values()), expected["probabilities"]).sum() > 0.9
