"""Tables for terminals and notebooks. Users' names are never read as markup."""

import html
import io
import math
from collections.abc import Sequence
from typing import Self


def plain(text: object) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def number(value: float, digits: int = 4) -> str:
    """Return a number to about so many significant digits, without an exponent if sensible."""
    if value == 0 or not math.isfinite(value):
        return f"{value + 0.0:g}"
    if not 1e-5 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def with_error(value: float, error: float) -> str:
    """Return a value with its standard error, to the digits that the error supports."""
    if not error > 1e-9 * abs(value):
        return number(value)
    decimals = max(0, 1 - math.floor(math.log10(error)))
    if decimals > 7 or abs(value) >= 1e12:
        return f"{number(value)} ± {number(error, 2)}"
    return f"{value + 0.0:,.{decimals}f} ± {error:,.{decimals}f}"


class Text(str):
    """A table with a title and closing lines. It is a string, and HTML in a notebook."""

    _html: str

    def __new__(
        cls,
        title: str,
        header: Sequence[str],
        rows: Sequence[Sequence[str]],
        notes: Sequence[str] = (),
    ) -> Self:
        from rich import box
        from rich.console import Console
        from rich.table import Table

        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for column, name in enumerate(header):
            table.add_column(plain(name), justify="right" if column else "left")
        for row in rows:
            table.add_row(*map(plain, row))
        drawn = io.StringIO()
        options = {"markup": False, "emoji": False, "highlight": False, "force_jupyter": False}
        Console(file=drawn, width=10_000, color_system=None, **options).print(table)  # type: ignore[arg-type]
        blocks = [plain(title), drawn.getvalue().rstrip(), "\n".join(map(plain, notes))]
        text = super().__new__(cls, "\n\n".join(block for block in blocks if block))

        def tags(name: str, items: Sequence[str]) -> str:
            return "".join(
                f"<{name}>{html.escape(item)}</{name}>" for item in items if item or name != "p"
            )

        body = "".join(f"<tr>{tags('td', row)}</tr>" for row in rows)
        grid = f"<table><thead><tr>{tags('th', header)}</tr></thead><tbody>{body}</tbody></table>"
        text._html = tags("p", [title]) + grid + tags("p", notes)
        return text

    def __repr__(self) -> str:
        return str(self)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)

    def _repr_html_(self) -> str:
        return self._html
