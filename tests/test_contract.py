"""What mypy must catch, and what models may not know."""

import ast
import re
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import regretless as rl
from regretless.models.model import Counts, OffersEstimates
from regretless.numerics.jit import kernels
from regretless.policies.structured.rule import Rule
from regretless.spaces.menu import arm_menu

SOURCE = Path(__file__).parent.parent / "src" / "regretless"
SLIPS = {
    "policies/structured/thompson.py": ("self.model.sample(", "self.model.smaple("),
    "numerics/scale.py": ("v.count += 1.0", "v.cuont += 1.0"),
    "policies/guard.py": ("v.newcomers += 1", 'v.newcomers += "x"'),
    "models/lipschitz.py": ("def upper(", "def uper("),
    "policies/mirror/descent.py": ("def rearrange(", "def rearange("),
    "policies/index.py": ("menu.serve(", "menu.sevre("),
}


def test_slips_fail_mypy(tmp_path, monkeypatch):
    api = pytest.importorskip("mypy.api")
    shutil.copytree(SOURCE, tmp_path / "src" / "regretless")
    shutil.copy(SOURCE.parent.parent / "pyproject.toml", tmp_path)
    if (cache := SOURCE.parent.parent / ".mypy_cache").exists():  # Saves reading the libraries.
        shutil.copytree(cache, tmp_path / cache.name)
    monkeypatch.chdir(tmp_path)
    for name, (right, wrong) in SLIPS.items():
        file = Path("src/regretless", name)
        file.write_text(file.read_text().replace(right, wrong, 1))
    report = api.run(["src/regretless/policies"])[0].replace("\\", "/")
    assert set(re.findall(r"src/regretless/(\S+?):\d+: error", report)) >= set(SLIPS)


def test_few_annotations_hold_any():
    trees = [ast.parse(file.read_text(encoding="utf-8")) for file in SOURCE.rglob("*.py")]

    def names(node):
        return set(re.findall(r"\w+", ast.unparse(node)))

    loose = {"Any"}
    for node in 2 * [node for tree in trees for node in tree.body if isinstance(node, ast.Assign)]:
        if names(node.value) & loose:
            loose |= names(node.targets[0])
    nodes = [node for tree in trees for node in ast.walk(tree)]
    hints = [h for n in nodes if (h := getattr(n, "annotation", 0) or getattr(n, "returns", 0))]
    assert sum(bool(names(hint) & loose) for hint in hints) <= 0.08 * len(hints)


def test_no_model_names_a_rule():
    rules = {rule.__name__ for rule in Rule.__subclasses__()}
    for file in (SOURCE / "models").glob("*.py"):
        nodes = ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        assert not rules & {
            getattr(node, "value", 0) for node in nodes if isinstance(node, ast.Constant)
        }


class Told(OffersEstimates):
    """A class that no rule has heard of."""

    def estimates(self, task, request):
        return Fixed(task.scale(), arm_menu(task.space.size), np.zeros(3))


@kernels
class Fixed(NamedTuple):
    scale: object
    menu: object
    scores: object

    def estimate(self, turn):
        self.scores[0], self.scores[1], self.scores[2] = 0.0, 1.0, 0.5
        return self.scores

    def noise(self):
        return 0.1

    def counts(self):
        return Counts()

    def update(self, turn, arm, reward):
        self.scale.observe(reward)
        return False


def test_a_rule_takes_any_class_that_offers_what_it_needs():
    result = rl.simulate(rl.problems.Bernoulli([0, 1, 0.5]), {"p": rl.SquareCB(Told())}, 300, 1)
    assert result.regret["p"] < 10
    with pytest.raises(ValueError, match="works with.*SquareCB"):
        rl.UCB(Told())
