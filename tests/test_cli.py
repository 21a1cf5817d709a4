"""The commands, study files and stated limits."""

import base64
import contextlib
import html.parser
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import regretless as rl
from regretless.studies import specs

HOSTILE = ["<script>alert(1)</script>", "$x_$", "[red]a[/red]", "=1+1", "_hidden", "\x1b[31m"]


def write(path, columns):
    pl.DataFrame(columns).write_csv(path)
    return path


@pytest.fixture
def latencies(tmp_path):
    noise = np.random.default_rng(0).random((300, 2))
    return write(
        tmp_path / "l.csv", {"time": range(300), "near": 10 + noise[:, 0], "far": 20 + noise[:, 1]}
    )


def test_compare_on_a_table(cli, latencies):
    done = cli(
        "compare", latencies, "--losses", "--hold", 3, "--runs", 4, "--json", "--plot", "p.png"
    )
    uniform = done.json["policies"]["uniform"]
    assert abs(uniform["mean_reward"] + 15.5) < 4 * uniform["mean_reward_se"]
    assert (done.json["horizon"], done.json["actions"]) == (900, ["near", "far"])
    assert {"tracking", "adaptive", "thompson"} < set(done.json["policies"])
    assert "index, a time or text: time" in done.err
    assert Path("p.png").stat().st_size > 10_000
    text = cli(
        "compare",
        latencies,
        "--losses",
        "--policy",
        "uniform",
        "--policy",
        "broad-omd(adapt_to=variance)",
    ).out
    assert re.search(
        r"mean loss.*broad-omd\(adapt_to=variance\) won.*exceeds the noise", text, re.DOTALL
    )


def test_compare_with_labels_and_targets(cli, tmp_path):
    rng = np.random.default_rng(0)
    x, kind = rng.normal(size=600), rng.choice(["p", "q"], 600)
    table = write(
        tmp_path / "t.csv",
        {"x": x, "kind": kind, "Label": np.where(kind == "p", "yes", "no"), "y": 3 * x},
    )
    found = cli("compare", table, "--label", "label", "--runs", 2, "--json").json["policies"]
    assert (
        found["square-cb"]["mean_reward"]
        > 0.95
        > 0.6
        > found["thompson(independent)"]["mean_reward"]
    )
    found = cli("compare", table, "--target", "y", "--runs", 2, "--json").json["policies"]
    assert found["square-cb"]["regret"] < 0.7 * found["thompson(independent)"]["regret"]


def test_compare_on_the_cheating_code(cli):
    done = cli("compare", "--problem", "cheating-code(arms=64)", "--horizon", 2000, "--json")
    assert (done.json["winner"], done.json["lead_exceeds_noise"]) == ("e2d", True)
    assert "own model class" in done.err


def test_demo_and_list(cli):
    assert "e2d won" in cli("demo").out
    assert Path("regretless-demo.png").exists()
    listed = cli("list", "--json").json
    assert {"kl-ucb", "square-cb", "e2d", "tsallis-inf", "minority-omd"} < set(listed["policies"])
    assert all(
        entry["summary"].endswith(".") for kind in listed.values() for entry in kind.values()
    )


def test_analyze_dec_and_eluder(cli, latencies, tmp_path):
    found = cli("analyze", latencies, "--losses", "--json").json
    assert (found["best_arm"], found["try"], 9 < found["gap"] < 10) == ("near", "adaptive", True)
    assert "Try adaptive" in cli("analyze", latencies).out
    np.savetxt("needle.csv", rl.problems.Needle(8).table, delimiter=",")
    found = cli("dec", "needle.csv", "--gamma", 2, "--estimate", "mean", "--json").json
    assert found["upper"] == pytest.approx((1 - 1 / 8) / 2 - 2 * 7 / 256)
    assert cli("eluder", "needle.csv", "--epsilon", 0.1, "--json").json["lower"] == 7
    for command in ("dec", "eluder"):
        assert "regret bound" in cli(command, "needle.csv", "--plot", f"{command}.svg").out
        assert "upper bound" in Path(f"{command}.svg").read_text()


def test_inspect_export_and_evaluate(cli):
    agent = rl.Agent(rl.Uniform(), ["a", "b"], seed=0, store="s.db", durable=False)
    decisions = agent.decide_many(400)
    agent.learn_many(decisions[1:], [d.action == "b" for d in decisions[1:]])
    found = cli("inspect", "s.db", "--export", "s.csv", "--json").json
    assert (found["rewarded"], found["open"]) == (399, 1)
    assert {row["action"]: row["mean"] for row in found["actions"]} == {"a": 0, "b": 1}
    assert "chance now" in cli("inspect", "s.db").out
    for log in ("s.db", "s.csv"):
        assert cli("evaluate", log, "--always", "b", "--json").json["snips"]["value"] == 1
        assert "would have done better" in cli("evaluate", log, "--policy", "ucb").out


def test_hostile_names_stay_text(cli, tmp_path):
    table = write(
        tmp_path / "h.csv",
        dict(zip(HOSTILE, np.random.default_rng(0).random((6, 50)), strict=True)),
    )
    assert all(name in cli("analyze", table).out for name in HOSTILE[:5])
    result = rl.simulate(
        rl.problems.Table(pl.read_csv(table)), dict.fromkeys(HOSTILE, rl.Uniform()), runs=3
    )
    result.report("r.html", command=HOSTILE[0])
    assert "\x1b" not in cli("analyze", table).out + result.summary()
    tags, page = set(), Path("r.html").read_text()
    pictures = [base64.b64decode(data).decode() for data in re.findall(r"base64,([^\"]+)", page)]
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.feed(page + "".join(pictures))
    assert "script" not in tags
    assert len(pictures) == 4
    assert all("$x_$" in picture and "_hidden" in picture for picture in pictures)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare"], "give a table"),
        (["compare", "missing.csv"], "missing.csv: No such file"),
        (["compare", "l.csv", "--policy", "thomson"], "did you mean 'thompson'"),
        (["compare", "l.csv", "--policy", "exp3(lerning_rate=1)"], "did you mean 'learning_rate'"),
        (["compare", "l.csv", "--policy", "__import__('os').getcwd()"], "cannot read"),
        (["compare", "l.csv", "--policy", "ucb(finite-class)"], "needs table"),
        (["compare", "l.csv", "--label", "nera"], "did you mean 'near'"),
        (["compare", "l.csv", "--plot", "p.bmp"], "picture format"),
        (["compare", "l.csv", "--report", "l.csv"], "would be overwritten"),
        (["compare", "--problem", "needle(arms=99999)"], "the limit is"),
        (["dec", "l.csv", "--gamma", "-1"], "gamma must be positive"),
        (["evaluate", "l.csv"], "unknown column"),
        (["inspect", "l.csv"], "not a regretless store"),
        (["run", "l.csv"], "not a TOML file"),
    ],
)
def test_bad_input_gives_one_line_and_status_two(cli, latencies, arguments, message):
    done = cli(*arguments)
    assert (done.code, done.out) == (2, "")
    assert message in done.err.splitlines()[-1]


PIECES = [
    "ucb",
    "broad-omd",
    "linear",
    "(",
    "(",
    ")",
    ")",
    "=",
    ",",
    "[",
    "]",
    "-",
    "1",
    "1e999",
    "'",
    "delta",
    "models",
    "none",
    " ",
    "*",
    ".",
    "\0",
    "é",
]


@given(st.lists(st.sampled_from(PIECES), max_size=10))
def test_any_policy_string_gives_a_policy_or_a_clear_error(pieces):
    with contextlib.suppress(ValueError):
        assert isinstance(specs.build_policy(specs.parse("".join(pieces)), None), rl.Policy)


def test_policy_strings():
    def build(text):
        return specs.build_policy(specs.parse(text), None)

    assert build("Broad-OMD(best-path, learning_rate=1e-3)") == rl.BroadOMD(
        "best-path", learning_rate=0.001
    )
    assert build("square-cb(kernel(landmarks=8))") == rl.SquareCB(rl.Kernel(8))
    assert build("scrible(None)") == rl.Scrible(None)


STUDY = """
horizon = 300
runs = 6
delay = [0, 20]
plot = "study.png"
policies = ["uniform", { type = "exp3", grid = { learning_rate = [0.01, 0.1] } }]

[[problems]]
type = "sequence(iid)"
grid = { arms = [2, 5] }
"""


def test_a_study_runs_its_grid_and_reruns_only_what_changed(cli):
    Path("s.toml").write_text(STUDY)
    assert "Ran 12 cells and reused 0" in cli("run", "s.toml", "--report", "r.html").err
    first = pl.read_parquet("s.parquet")
    direct = rl.simulate(
        rl.problems.Sequence("iid", 5), {"p": rl.Exp3(learning_rate=0.1)}, 300, 6, delay=20
    )
    assert (
        first.filter(arms=5, delay=20, learning_rate=0.1)["regret"].to_list()
        == direct.regret["p"].tolist()
    )
    assert "regretless run s.toml" in Path("r.html").read_text()
    lost, damaged = sorted(Path("s.cells").iterdir())[:2]
    lost.unlink()
    damaged.write_bytes(damaged.read_bytes()[:-5])
    assert "Ran 2 cells and reused 10" in cli("run", "s.toml").err
    assert pl.read_parquet("s.parquet").equals(first)
    Path("s.toml").write_text('plot_against = "arms"' + STUDY.replace("0.01, 0.1", "0.3, 0.1"))
    assert "Ran 4 cells and reused 8" in cli("run", "s.toml").err


def test_a_study_notices_changed_data(cli, latencies):
    Path("s.toml").write_text(
        'policies = ["ucb"]\n[[problems]]\ntype = "table"\nvalues = "l.csv"\nlosses = true'
    )
    cli("run", "s.toml")
    latencies.write_text(latencies.read_text() + "300,1,2\n")
    assert "Ran 1 cells" in cli("run", "s.toml").err


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("horizon", "horizn"),
        ("learning_rate", "learnin_rate"),
        ("arms", "arm"),
        ("grid", "gird"),
        ("type", "typ"),
    ],
)
def test_a_mistyped_key_gets_the_nearest_right_one(cli, right, wrong):
    Path("s.toml").write_text(STUDY.replace(right, wrong))
    assert f"did you mean '{right}'" in cli("run", "s.toml").err


def test_a_missing_extra_names_its_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install '.[dask]'" in cli("run", "s.toml", "--dask", "tcp://127.0.0.1:1").err


def test_dask_gives_the_same_numbers_although_a_worker_is_killed(cli):
    from distributed import Client, LocalCluster

    Path("s.toml").write_text(
        'horizon = 400000\nruns = 64\nproblems = ["sequence(iid)"]\npolicies = ["ucb", "exp3"]'
    )
    cli("run", "s.toml", "--output", "local.parquet")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        killed = []

        def kill_a_busy_worker():
            for _ in range(3000):
                if busy := [worker for worker, tasks in client.processing().items() if tasks]:
                    killed.append(client.run(os.getpid)[busy[0]])
                    os.kill(killed[0], 9)
                    return
                time.sleep(0.02)

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        done = cli("run", "s.toml", "--dask", cluster.scheduler_address)
        killer.join()
    assert (done.code, len(killed)) == (0, 1)
    assert pl.read_parquet("s.parquet").equals(pl.read_parquet("local.parquet"))


TOO_MUCH = """
import resource, numpy as np, regretless as rl
from regretless.studies import specs
rl.Agent(rl.UCB(), 2).decide()
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
huge, deep = np.broadcast_to(0.5, (10**6, 10**5)), {}
for _ in range(100):
    deep = {"a": deep}
arms = rl.problems.Bernoulli([0.1, 0.2])
for call in (
    lambda: rl.Agent(rl.UCB(), 10**10),
    lambda: rl.Agent(rl.UCB(), range(10**10)),
    lambda: rl.Agent(rl.SquareCB(), 2).decide(np.broadcast_to(0.5, 10**10)),
    lambda: rl.Agent(rl.SquareCB(), 2).decide(deep),
    lambda: rl.Agent(rl.SquareCB(), 2).decide(dict.fromkeys(range(10**5), 1)),
    lambda: rl.Agent(rl.UCB(rl.Linear()), 10**5).decide(np.zeros(3000)),
    lambda: rl.Agent(rl.UCB(), 2).decide_many(10**10),
    lambda: rl.FiniteClass(huge),
    lambda: rl.problems.Table(huge),
    lambda: rl.problems.CheatingCode(2**19),
    lambda: rl.problems.Routing(10**5),
    lambda: rl.simulate(rl.problems.Contextual(3000, 10**4), rl.UCB(rl.Linear()), 9),
    lambda: rl.simulate(arms, rl.UCB(), 10**13),
    lambda: rl.simulate(arms, rl.UCB(), 9, runs=10**9),
    lambda: specs.parse("ucb(" * 50 + ")" * 50),
):
    try:
        call()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory")
def test_input_past_a_limit_is_refused_before_allocating():
    done = subprocess.run([sys.executable, "-c", TOO_MUCH], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("the limit is") == TOO_MUCH.count("lambda"), done.stdout
