"""A store's actions and contexts, which are JSON so that SQL can read them."""

import msgspec
import numpy as np

from regretless.features.encoder import Context
from regretless.spaces.arms import as_name

_encode = msgspec.json.Encoder(
    enc_hook=lambda item: (
        item.tolist() if isinstance(item, np.ndarray | np.generic) else float(item)
    ),
    decimal_format="number",
).encode


def to_json(value: object) -> str:
    return _encode(value).decode()


def read_action(text: str, is_vector: bool) -> object:
    value = msgspec.json.decode(text)
    return np.array(value) if is_vector else as_name(value)


def read_allowed(text: str | None) -> tuple[object, ...] | None:
    return None if text is None else tuple(map(as_name, msgspec.json.decode(text)))


def read_context(text: str | None) -> Context:
    value: Context | list[float] = None if text is None else msgspec.json.decode(text)
    return np.array(value, dtype=np.float64) if isinstance(value, list) else value
