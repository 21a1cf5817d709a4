"""Policies and problems by name, as in `broad-omd(adapt_to=variance)`. Nothing is evaluated."""

import ast
import dataclasses
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from regretless import models, policies, problems, spaces
from regretless.base import limits
from regretless.base.settings import Settings, dashed, unknown
from regretless.policies import Policy
from regretless.problems.problem import Problem
from regretless.studies import sources

_WORDS = {"true": True, "false": False, "none": None}
# A dash between letters is part of a name, unless it is inside quotes.
_DASH = re.compile(r"""("[^"]*"|'[^']*')|(?<=[A-Za-z0-9])-(?=[A-Za-z])""")
#: Stands for the problem's own model class.
PROBLEM = "problem"
_FROM_FILE = (problems.Table, problems.Classification, problems.Regression)


def catalogue(package: ModuleType) -> dict[str, type[Settings]]:
    """Return the classes that a package exports, by their names on the command line."""
    exports = [getattr(package, name) for name in package.__all__]
    classes = [c for c in exports if isinstance(c, type) and issubclass(c, Settings)]
    return dict(sorted((dashed(c), c) for c in classes if c not in (Policy, problems.Adversary)))


@dataclass(frozen=True)
class Call:
    name: str
    arguments: tuple[object, ...] = ()
    keywords: dict[str, object] = field(default_factory=dict)


def parse(text: str) -> Call:
    """Return a name and its settings: numbers, words, quoted text, lists and other such calls."""
    limits.check(len(text), limits.SPEC_LENGTH, "characters in a policy or problem")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(_DASH.sub(lambda match: match[1] or "_", text.strip()), mode="eval")
        value = _value(tree.body, 0)
        if isinstance(value, Call) or isinstance(tree.body, ast.Name):
            return value if isinstance(value, Call) else Call(str(value))
    except (SyntaxError, RecursionError, MemoryError, UnicodeError):
        pass
    raise ValueError(f"cannot read {text[:200]!r}; write a name, or name(setting=value, ...)")


def _value(node: ast.expr, depth: int) -> object:
    limits.check(depth, limits.NESTING, "levels of nesting")
    match node:
        case ast.Constant(value=int() | float() | str() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
            return -value
        case ast.Name(id=word):
            return _WORDS.get(word.lower(), word.replace("_", "-"))
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item, depth + 1) for item in items]
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=keywords):
            named = {str(k.arg): _value(k.value, depth + 1) for k in keywords}
            if len(named) == len(keywords):
                return Call(name, tuple(_value(item, depth + 1) for item in arguments), named)
    raise SyntaxError


def _find(package: ModuleType, kind: str, name: str) -> type[Settings]:
    known = catalogue(package)
    bare = {spelt.replace("-", ""): cls for spelt, cls in known.items()}
    if (key := re.sub("[-_]", "", name.lower())) not in bare:
        raise unknown(kind, name.replace("_", "-"), known)
    return bare[key]


def _bind(cls: type[Settings], call: Call, extra: tuple[str, ...] = ()) -> dict[str, object]:
    fields = dataclasses.fields(cls)
    order = [item.name for item in fields if not item.kw_only]
    if len(call.arguments) > len(order):
        raise ValueError(f"{dashed(cls)} takes at most {len(order)} settings without their names")
    bound = dict(zip(order, call.arguments, strict=False))
    names = [*(item.name for item in fields), *extra]
    for name, value in call.keywords.items():
        if name not in names:
            raise unknown(f"setting of {dashed(cls)}:", name, names)
        if name in bound:
            raise ValueError(f"{dashed(cls)} is given {name} twice")
        bound[name] = value
    return bound


def _make(cls: type[Settings], bound: dict[str, object]) -> Settings:
    needed = [f.name for f in dataclasses.fields(cls) if f.default is dataclasses.MISSING]
    if missing := [name for name in needed if name not in bound]:
        raise ValueError(
            f"{dashed(cls)} needs {', '.join(missing)}, as in {dashed(cls)}({missing[0]}=...)"
        )
    return cls(**bound)


def _nested(package: ModuleType, kind: str, value: object, folder: Path) -> Settings:
    call = parse(value) if isinstance(value, str) else value
    if not isinstance(call, Call):
        raise ValueError(f"{value!r} is not a {kind}")
    cls = _find(package, kind, call.name)
    return _make(cls, _with_tables(_bind(cls, call), folder))


def _with_tables(bound: dict[str, object], folder: Path) -> dict[str, object]:
    """Read the settings that are tables given by their file's name."""
    for name in ("table", "means", "curves", "arms", "basis"):
        if isinstance(file := bound.get(name), str) and "." in file:
            bound[name] = sources.matrix(folder / file)
    return bound


def build_policy(call: Call, problem: Problem | None, folder: Path = Path()) -> Policy:
    cls = _find(policies, "policy", call.name)
    bound = _bind(cls, call)
    if bound.get("models") == PROBLEM:
        if problem is None:
            raise ValueError("there is no problem here to take a model class from")
        bound["models"] = problem.models
    elif bound.get("models") is not None:
        bound["models"] = _nested(models, "model class", bound["models"], folder)
    policy = _make(cls, bound)
    assert isinstance(policy, Policy)
    return policy


def build_problem(call: Call, folder: Path = Path()) -> Problem:
    """Tables, labelled tables and graphs are given by their file's name."""
    cls = _find(problems, "problem", call.name)
    bound = _bind(cls, call, ("columns",) * issubclass(cls, _FROM_FILE))
    first = dataclasses.fields(cls)[0].name
    if issubclass(cls, _FROM_FILE) and isinstance(file := bound.get(first), str):
        del bound[first]
        return sources.problem(cls, folder / file, bound)[0]
    if isinstance(graph := bound.get("graph"), str):
        bound["graph"] = folder / graph
    if "space" in bound:
        bound["space"] = _nested(spaces, "action space", bound["space"], folder)
    problem = _make(cls, _with_tables(bound, folder))
    assert isinstance(problem, Problem)
    return problem
