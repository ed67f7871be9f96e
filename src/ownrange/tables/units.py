"""Compare units, and convert between those that differ only by a prefix."""

import re
import unicodedata

import numpy as np

_PREFIXES = {"": 0, "d": -1, "c": -2, "m": -3, "u": -6, "n": -9, "p": -12, "f": -15, "k": 3}
_CONCENTRATION = re.compile(r"([dcmunpfk]?)(g|mol|u|eq|kat)/([dcmuk]?)(l|g|mol)")


def same_unit(one: str, other: str) -> bool:
    """Whether numbers in the two units mean the same, as in ng/mL and µg/L."""
    return split_prefix(one) == split_prefix(other)


def convertible(one: str, other: str) -> bool:
    """Whether the two units differ at most by a power of ten, as g/L and g/dL do."""
    return split_prefix(one)[0] == split_prefix(other)[0]


def split_prefix(unit: str) -> tuple[str, int]:
    """A unit without its prefixes, and the power of ten that they stand for: g/dL is 10¹ g/L."""
    plain = "".join(unicodedata.normalize("NFKC", unit).casefold().split()).rstrip(".")
    plain = plain.replace("μ", "u").replace("mcg", "ug").replace("iu/", "u/")
    if found := _CONCENTRATION.fullmatch(plain):
        return f"{found[2]}/{found[4]}", _PREFIXES[found[1]] - _PREFIXES[found[3]]
    return plain, 0


def shifted(values: np.ndarray, powers: np.ndarray) -> np.ndarray:
    """Values with the decimal point moved, to the last bit as if they had been typed so."""
    result = values.copy()
    for power in np.unique(powers[powers != 0]):
        rows = (powers == power) & np.isfinite(values)
        distinct, which = np.unique(values[rows], return_inverse=True)
        result[rows] = np.array([float(f"{v * 10.0**power:.15g}") for v in distinct])[which]
    return result
