"""Files that released versions wrote. They must open, and carry on as they would have."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import regretless as rl

SAMPLES = Path(__file__).parent / "samples"


@pytest.mark.parametrize("record", sorted(SAMPLES.glob("*/*.json")), ids=lambda path: path.stem)
def test_a_sample_opens_and_carries_on(record, tmp_path):
    expected = json.loads(record.read_text())
    file = Path(shutil.copy(record.with_name(expected["file"]), tmp_path))
    agent = rl.Agent.open(file) if file.suffix == ".db" else rl.Agent.load(file)
    assert agent.learn(expected["pending"], 0.5) == "learnt"
    found = agent.probabilities(expected["context"])
    np.testing.assert_allclose(list(found.values()), expected["probabilities"], atol=1e-6)
