"""One self-contained HTML page, with no scripts and nothing to fetch."""

import base64
import html
import io
import json
import math
from collections.abc import Callable, Mapping

from matplotlib.figure import Figure

from regretless.base.version import __version__
from regretless.report import plots
from regretless.report.comparison import Comparison

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 62em; margin: 2em auto;
       padding: 0 1em; background: white }
h2 { margin-top: 2em; border-bottom: 1px solid #ddd }
h3 { font-size: 1em; margin: 1.8em 0 .3em }
img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums;
        display: block; overflow-x: auto }
th, td { padding: .25em .8em; text-align: right; border-bottom: 1px solid #e4e4e4;
         white-space: nowrap }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
p { margin: .5em 0 }
pre { background: #f5f5f5; padding: .8em; white-space: pre-wrap; overflow-wrap: anywhere }
"""


def _image(title: str, size: tuple[float, float], draw: Callable[[Figure], object]) -> str:
    buffer = io.StringIO()
    with plots.figure(buffer, size) as figure:
        draw(figure)
    data = base64.b64encode(buffer.getvalue().encode()).decode()
    return f'<h3>{title}</h3><img alt="{title}" src="data:image/svg+xml;base64,{data}">'


def fragment(comparison: Comparison) -> str:
    """Return the table and the regret curves, as a notebook shows them."""
    curves = _image(
        "Regret over time, with 95% bands",
        (8.5, 4.8),
        lambda figure: plots.regret_curves(figure.add_subplot(), comparison),
    )
    return comparison.summary()._repr_html_() + curves


def _section(comparison: Comparison) -> str:
    count = len(comparison.curves)
    size = 8.5, 1.0 + 0.35 * count
    pictures = [
        fragment(comparison),
        _image(
            "Spread of final regret",
            size,
            lambda f: plots.final_spread(f.add_subplot(), comparison),
        ),
        _image(
            "Paired differences",
            size,
            lambda f: plots.paired_differences(f.add_subplot(), comparison),
        ),
    ]
    if next(iter(comparison.shares.values())).size:
        size = 9.5, 0.8 + 2.1 * math.ceil(count / 3)
        pictures.append(
            _image("Action shares over time", size, lambda f: plots.action_shares(f, comparison))
        )
    return "".join(pictures)


def render(
    sections: Mapping[str, Comparison], command: str | None, settings: str | Mapping[str, object]
) -> str:
    body = "".join(
        f"<h2>{html.escape(title)}</h2>" * bool(title) + _section(comparison)
        for title, comparison in sections.items()
    )
    shown = (
        settings
        if isinstance(settings, str)
        else json.dumps(settings, indent=1, ensure_ascii=False)
    )
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Bandit policies compared</title><style>{_STYLE}</style></head>
<body><h1>Bandit policies compared</h1>{body}
<h2>To reproduce this</h2><p>Made with regretless {__version__}.</p>
{f"<pre>{html.escape(command)}</pre>" if command else ""}
<details><summary>Settings</summary><pre>{html.escape(shown)}</pre></details></body></html>
"""
