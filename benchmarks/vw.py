"""Vowpal Wabbit, run fairly: named features, standardised as they arrive, and a grid to tune on."""

import itertools

import numpy as np
from vowpalwabbit import Workspace

DEFAULT = "--squarecb"
LINEAR = [
    f"{rule} -l {rate}"
    for rule, rate in itertools.product(
        ("--squarecb", "--squarecb --gamma_scale 1000", "--regcbopt --mellowness 0.01"),
        (0.03, 0.5, 3),
    )
]
GRID = [
    *LINEAR,
    *(f"{setting} -q ::" for setting in LINEAR),
    "--epsilon 0",
    "--cover 3 --psi 0.1 --nounif",
]


def standardised(features):
    counts = np.arange(1, len(features) + 1)[:, None]
    means = features.cumsum(axis=0) / counts
    deviations = np.sqrt(np.maximum((features**2).cumsum(axis=0) / counts - means**2, 0))
    return (features - means) / np.where(deviations > 1e-9, deviations, 1)


def lines(features):
    template = "| " + " ".join(f"f{j}:%.5g" for j in range(features.shape[1]))
    return [template % tuple(row) for row in features.tolist()]


def dict_lines(contexts):
    """Numbers are standardised, a category is one feature, and text is given as its words."""
    keys = [key for key, value in contexts[0].items() if not isinstance(value, str)]
    numbers = np.array([[context[key] for key in keys] for context in contexts], float)
    strings = (
        " ".join(v if " " in v else f"{key}={v}" for key, v in context.items() if key not in keys)
        for context in contexts
    )
    return [f"{a} {b}" for a, b in zip(lines(standardised(numbers)), strings, strict=True)]


def cbify(file, arms, setting):
    """Return the progressive 0/1 loss on a file of `label | features` lines."""
    encoding = "" if setting == DEFAULT else "--loss0 -1 --loss1 0"
    explore = "--cb_explore_adf" if "--epsilon" not in setting and "--cover" not in setting else ""
    workspace = Workspace(f"--cbify {arms} {explore} {setting} {encoding} -d {file} --quiet")
    loss = workspace.get_sum_loss() / workspace.get_weighted_examples()
    workspace.finish()
    return loss


def play(texts, rewards, setting, seed=0):
    """Return the arms that VW picks, when each row of `rewards` is what every arm would pay."""
    arms = rewards.shape[1]
    workspace, chosen = Workspace(f"--cb_explore {arms} {setting} --quiet"), []
    for text, row, u in zip(
        texts,
        rewards.tolist(),
        np.random.default_rng(seed).random(len(texts)).tolist(),
        strict=True,
    ):
        chances, arm = workspace.predict(text), 0
        while arm < arms - 1 and (u := u - chances[arm]) >= 0:
            arm += 1
        workspace.learn(f"{arm + 1}:{-row[arm]}:{chances[arm]} {text}")
        chosen.append(arm)
    workspace.finish()
    return np.array(chosen)


def cats(texts, targets, loss, setting):
    """Return the mean loss of CATS on the interval [0, 1]."""
    workspace, total = Workspace(f"--cats {setting} --min_value 0 --max_value 1 --quiet"), 0.0
    for text, target in zip(texts, targets.tolist(), strict=True):
        action, density = workspace.predict(text)
        cost = loss(action - target)
        workspace.learn(f"ca {action}:{cost}:{density} {text}")
        total += cost
    workspace.finish()
    return total / len(texts)
