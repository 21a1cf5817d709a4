"""Decisions' ids: their numbers, padded with noise to 53 bits and scrambled.

The number finds a decision with no index. The noise, 30 bits up to a million decisions and 22 up
to 268 million, is what cannot be guessed, and what tells apart two decisions with one number.
"""

from regretless.numerics.jit import kernel

_MASK = 2**53 - 1
_ODD = 0x1E3779B97F4A7D
_INVERSE = pow(_ODD, -1, 2**53)


@kernel
def make_id(number: int, noise: int) -> int:
    size = 0
    while number >> (12 + 4 * size):
        size += 1
    mixed = ((noise << (15 + 4 * size) | number << 3 | size) * _ODD) & _MASK
    return mixed ^ (mixed >> 27)


def number_of(id: int) -> int:
    plain = ((id ^ (id >> 27)) * _INVERSE) & _MASK
    return (plain >> 3) & ((1 << (12 + 4 * (plain & 7))) - 1)
