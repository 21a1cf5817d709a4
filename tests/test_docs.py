"""Every code block of the manual runs, and so does every example."""

import io
import json
import re
import runpy
import shlex
import sys
import types
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest

import regretless as rl
from regretless.studies.plan import read_study

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLES = ROOT / "examples"


def write_samples():
    rng = np.random.default_rng(0)
    pl.DataFrame(rng.gamma(4, 20, (60, 3)), ["eu", "us", "asia"]).write_csv("latency.csv")
    pl.DataFrame(rng.random((12, 5)), list("abcde")).write_csv("models.csv")
    letters = pl.DataFrame(
        {"width": rng.random(200), "height": rng.random(200), "target": rng.integers(3, size=200)}
    )
    letters.write_csv("letter.tsv.gz", separator="\t", compression="gzip")
    clicks = {
        "item_id": rng.integers(4, size=300),
        "click": rng.integers(2, size=300),
        "propensity_score": 0.25,
    }
    pl.DataFrame(clicks).write_csv("clicks.csv")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, cli, monkeypatch):
    write_samples()
    text, module = page.read_text(encoding="utf-8"), types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(compile(code, str(page), "exec"), vars(module))
        elif language == "toml":
            Path("study.toml").write_text(code)
        elif language == "sh":
            for line in (line for line in code.splitlines() if line.startswith("regretless ")):
                done = cli(*shlex.split(line)[1:])
                assert done.code == 0, f"{line}\n{done.err}"
    for link in re.findall(r"\]\(([^)#]+)[^)]*\)", text):
        assert (page.parent / link).exists(), link


def test_every_plot_has_a_study():
    drawn = {read_study(study).plot.resolve() for study in EXAMPLES.glob("*.toml")}
    assert drawn == set((ROOT / "docs" / "images").resolve().iterdir())


def test_the_reference_names_every_export():
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    missing = [
        name
        for name in (*rl.__all__, *rl.problems.__all__)
        if not re.search(rf"\b{name}\b", manual)
    ]
    assert set(missing) <= {"Evaluation", "Log", "Study"}


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("dosing", None, r"about (1\.[89]|2\.[0-2]) mg/kg; the best is 2\.0"),
        ("pricing", None, "knows the curves won"),
        ("pricing", "sales.csv", "knows the curves won"),
        ("routing", None, "won"),
        ("routing", "network.json", "won"),
    ],
)
def test_example(name, data, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    prices, stores = np.random.default_rng(0).uniform(2, 5, 200), np.arange(200) % 20
    pl.DataFrame(
        {"RETAILER": stores, "PRICE": prices, "VOLUME": prices ** -(1.3 + stores / 8)}
    ).write_csv("sales.csv")
    network = nx.petersen_graph()
    nx.set_edge_attributes(network, 5.0, "dist")
    Path("network.json").write_text(json.dumps(nx.node_link_data(network, edges="edges")))
    monkeypatch.setattr(sys, "argv", [name, "plot.png", *filter(None, [data])])
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert re.search(expected, capsys.readouterr().out)
    assert Path("plot.png").stat().st_size > 10_000


def test_the_web_app_survives_a_restart(tmp_path):
    create_app = runpy.run_path(str(EXAMPLES / "web_app.py"))["create_app"]

    def request(path, query):
        app = create_app(tmp_path / "banners.db")
        environ = {"PATH_INFO": path, "QUERY_STRING": query, "wsgi.input": io.BytesIO()}
        return json.loads(b"".join(app(environ, lambda status, headers: None)))

    shown = request("/banner", "device=phone")
    assert request("/click", f"id={shown['id']}") == {"outcome": "learnt"}
    assert "no decision" in request("/click", "id=99")["error"]
    assert rl.read_log(tmp_path / "banners.db").chosen == [shown["banner"]]
