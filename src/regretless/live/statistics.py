"""What a state has learnt, as plain data: each statistic by name, with its shape."""

from collections.abc import Iterable

from regretless.base.packing import Content
from regretless.numerics.hooks import checks, exports
from regretless.numerics.state import Array, statistics


def _named(state: object, without: Iterable[Array]) -> dict[str, Array]:
    skipped = set(map(id, without))
    return {name: array for name, array in statistics(state).items() if id(array) not in skipped}


def _trimmed(array: Array) -> Array:
    """Arrays sized for the future end in zeros, which need not be kept."""
    flat = array.reshape(-1)
    if not len(flat) or flat[-1]:
        return flat
    used = (flat != 0)[::-1]
    return flat[: len(flat) - used.argmax()] if used.any() else flat[:0]


def export(state: object, without: Iterable[Array] = ()) -> Content:
    arrays = _named(state, without).items()
    return {
        "statistics": {name: [array.shape, _trimmed(array)] for name, array in arrays},
        "own": [part.export() for part in exports.within(state)],
    }


def restore(state: object, content: Content, without: Iterable[Array] = ()) -> None:
    """Invert `export`, refusing whatever does not fit the state exactly.

    An upgrade may name prefixes as `fresh`. Any statistic under them may be missing or spare.
    """
    fresh, arrays = tuple(content.get("fresh", ())), _named(state, without)
    given = {
        n: s for n, s in content["statistics"].items() if n in arrays or not n.startswith(fresh)
    }
    arrays = {name: a for name, a in arrays.items() if name in given or not name.startswith(fresh)}
    if strays := arrays.keys() ^ given.keys():
        raise ValueError(f"its statistics do not fit its settings: {', '.join(sorted(strays))}")
    for name, array in arrays.items():
        shape, saved = given[name]
        fits = saved.size <= array.size if shape is None else tuple(shape) == array.shape
        if saved.dtype != array.dtype or not fits:
            raise ValueError(f"its {name} does not fit its settings")
        flat = array.reshape(-1)
        flat[: saved.size] = saved
        if flat[saved.size :].any():  # Writing zeros over zeros would claim untouched memory.
            flat[saved.size :] = 0
    for part, own in zip(exports.within(state), content["own"], strict=True):
        part.restore(own)
    if not all(part.is_sound() for part in checks.within(state)):
        raise ValueError("its statistics contradict each other")
