"""Categories and words as hashed tokens, of which there may be any number of kinds.

A token is a whole number that fits a float: a hash of its key, followed by one of its value.
"""

import functools
import zlib

import numpy as np

from regretless.base.arrays import Floats, Ints
from regretless.numerics.jit import quick_entry

VALUE_BITS = 32
#: Tokens of one context that count. Further words are passed over.
MOST_TOKENS = 4096
# A string of so many words is text. A shorter one, such as "New York", is also a category.
_TEXT_WORDS = 4
_VALUES = 2**VALUE_BITS - 1
_IS_LETTER = np.array([chr(byte).isalnum() or byte > 127 for byte in range(256)])
# In UTF-8, the first bytes of general punctuation, and of the scripts that put no spaces.
_PUNCTUATION, _LAST_UNSPACED = 0xE2, 0xE9
# Where each word was last written. It needs no clearing, and the GIL guards it.
_PLACES = np.zeros(4 * MOST_TOKENS, np.int64)


@functools.lru_cache(maxsize=2**14)
def key_token(key: str) -> int:
    """Return a key's token with no value."""
    return zlib.crc32(key.encode()) >> 12 << VALUE_BITS


def category_token(key: str, value: str) -> int:
    """A list's tags are flattened to a key each, but are one key's values here."""
    if key.endswith(value):
        key = key.removesuffix(f".{value}")
    return key_token(key) | zlib.crc32(value.encode())


def is_text(value: str) -> bool:
    """Scripts that put no spaces have about a word to a letter."""
    if len(value) > 3 * _TEXT_WORDS and not value.isascii() and max(value[:64]) >= "\u3000":
        return True
    return len(value.split(None, _TEXT_WORDS)) >= _TEXT_WORDS


def write_string(key: str, value: str, out: Floats, count: int) -> int:
    """Add a string's tokens after the first `count`, as far as they fit. Return the new count."""
    spaced = " " in value or "\n" in value or (not value.isascii() and is_text(value))
    if count < len(out) and not (spaced and is_text(value)):
        out[count] = category_token(key, value)
        count += 1
    if not spaced:
        return count
    return _words(value.casefold().encode(), key_token(f"{key} "), out, count, _PLACES)


def tokens_of(key: str, value: str) -> list[float]:
    out = np.empty(min(len(value) + 1, MOST_TOKENS))
    tokens: list[float] = out[: write_string(key, value, out, 0)].tolist()
    return tokens


@quick_entry
def _words(text: bytes, key: int, out: Floats, count: int, places: Ints) -> int:
    at, end = 0, len(text)
    while at < end and count < len(out):
        start, code = at, 2166136261
        if _PUNCTUATION <= text[at] <= _LAST_UNSPACED:
            at = min(at + 3, end)
        else:
            while (
                at < end and _IS_LETTER[text[at]] and not _PUNCTUATION <= text[at] <= _LAST_UNSPACED
            ):
                at += 1
        if at == start or text[start] == _PUNCTUATION:
            at += at == start
            continue
        for letter in range(start, at):  # FNV-1a.
            code = (code ^ text[letter]) * 16777619 & _VALUES
        place = (code ^ code >> 16) % len(places)
        if not (places[place] < count and out[places[place]] == key | code):
            out[count], places[place] = key | code, count
            count += 1
    return count
