"""Clean cells. Every loader hands over raw text, so a cell is the same whichever one read it."""

import re
from collections.abc import Iterable

from ownrange.tables.workspace import literal

# Control codes, spaces of any width, invisible marks, and the byte-order mark of a joined file.
EDGES = "".join(
    map(
        chr,
        [
            *range(0x21),
            *(0x85, 0xA0, 0xAD, 0x1680, 0x3000, 0xFEFF),
            *range(0x2000, 0x2010),
            *range(0x2028, 0x2030),
            *range(0x205F, 0x2070),
        ],
    )
)
# How text starts if a spreadsheet would run it, after any apostrophes that already guard it.
FORMULA = r"'*[-=+@\t\r]"

_GUARD = f"^'({FORMULA})"
_EDGE = "[" + "".join(rf"\x{{{ord(character):x}}}" for character in EDGES) + "]+"
_ASCII = "".join(map(chr, range(0x21, 0x7F)))
_FULL_WIDTH = "".join(chr(ord(character) + 0xFEE0) for character in _ASCII)
# What word processors and East Asian keyboards put in the place of plain characters.
_TYPESET, _TYPED = _FULL_WIDTH + "‐‑−‘’。", _ASCII + "---''."
_INVISIBLE = r"[\p{Cf}\x00-\x08\x0e-\x1f\x7f\x{34f}\x{fe00}-\x{fe0f}]"


def trimmed(cells: Iterable[str], *, guarded: bool = False) -> list[str]:
    """A row as `cleaned` will leave it, for finding the header."""
    bare = [cell.strip(EDGES) for cell in cells]
    return [c[1:] if c[:1] == "'" and re.match(_GUARD, c) else c for c in bare] if guarded else bare


def cleaned(cell: str, *, guarded: bool = False) -> str:
    """SQL for a cell as it is kept and written back: nothing around it, and NULL if empty.

    In a `guarded` file, which is text, an apostrophe may keep a cell from being run as a formula.
    """
    text = f"nullif(regexp_replace({cell}, '^{_EDGE}|{_EDGE}$', '', 'g'), '')"
    if guarded:
        text = rf"regexp_replace({text}, {literal(_GUARD)}, '\1')"
    # Most cells start with a letter or digit and end in plain text, and need no pattern.
    bare = f"ascii({cell}) BETWEEN 40 AND 126 AND ascii({cell}[-1]) BETWEEN 33 AND 126"
    return f"(CASE WHEN {bare} THEN {cell} ELSE {text} END)"


def plain(cell: str) -> str:
    """SQL for a cell as it is understood: what looks the same to a reader is the same text."""
    visible = f"regexp_replace({cell}, '{_INVISIBLE}', '', 'g')"
    spaced = rf"regexp_replace({visible}, '\pZ+', ' ', 'g')"
    typed = f"translate({spaced}, {literal(_TYPESET)}, {literal(_TYPED)})"
    bare = f"nullif(regexp_replace({typed}, '^{_EDGE}|{_EDGE}$', '', 'g'), '')"
    # Words of any script need only their accents joined to their letters, which is much quicker.
    word = r"[!-~\x{c0}-\x{34e}\x{370}-\x{5ff}\x{3041}-\x{d7a3}µ]+"
    return (
        f"(CASE WHEN NOT {needs_plain(cell)} THEN {cell} "
        f"WHEN regexp_full_match({cell}, '{word}( {word})*') THEN nfc_normalize({cell}) "
        f"ELSE nfc_normalize({bare}) END)"
    )


def needs_plain(cell: str) -> str:
    """SQL that is false of printable ASCII with single spaces between its words."""
    return f"(NOT regexp_full_match({cell}, '[!-~]+( [!-~]+)*'))"
