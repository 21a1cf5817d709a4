"""A store's actions and contexts, which are JSON so that SQL can read them."""

from typing import Any

import msgspec
import numpy as np

from regretless.spaces.arms import as_name

_encode = msgspec.json.Encoder(
    enc_hook=lambda item: item.tolist() if hasattr(item, "tolist") else float(item),
    decimal_format="number",
).encode


def to_json(value: Any) -> str:
    return _encode(value).decode()


def read_action(text: str, is_vector: bool) -> Any:
    value = msgspec.json.decode(text)
    return np.array(value) if is_vector and isinstance(value, list) else as_name(value)


def read_allowed(text: str | None) -> Any:
    return None if text is None else as_name(msgspec.json.decode(text))


def read_context(text: str | None) -> Any:
    value = None if text is None else msgspec.json.decode(text)
    return np.array(value, dtype=np.float64) if isinstance(value, list) else value
