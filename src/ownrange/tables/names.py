"""The names that columns usually go by, and how names and units are compared."""

import re
import unicodedata

PEOPLE = ("athlete", "patient", "participant", "person", "individual", "donor")
# In order of preference, as `fold` leaves them. They include those of CDISC.
USUAL = {
    "subject": (
        *("subject", "subjectid", "usubjid", "subjid"),
        *(who + suffix for who in PEOPLE for suffix in ("id", "code", "no", "number", "")),
        *("subjectcode", "subjectno", "subjectnumber", "bpid", "mrn", "pid", "id"),
    ),
    "time": (
        *("datetime", "timestamp", "lbdtc", "adtm", "adt"),
        *(
            event + when
            for event in ("collection", "sample", "sampling", "test", "visit", "")
            for when in ("datetime", "date")
        ),
        *("collected", "collectedat", "day", "days", "studyday", "lbdy", "ady", "time", "times"),
    ),
    "clock": ("time", "collectiontime", "sampletime", "samplingtime", "timeofday"),
    "value": ("value", "values", "result", "reading", "measurement", "lborres", "lbstresn", "aval"),
    "marker": (
        *("marker", "biomarker", "analyte", "lbtestcd", "paramcd", "lbtest", "param"),
        *("parameter", "testcode", "testname", "test"),
    ),
    "unit": ("unit", "units", "uom", "resultunit", "resultunits"),
    "exclude": ("exclude", "excluded"),
    "valid": ("valid", "validity"),
}
UNIT_OF = {"lborres": "lborresu", "lbstresn": "lbstresu", "lbstresc": "lbstresu", "aval": "avalu"}

_BRACKETS = re.compile(r"(.+?)\s*[(\[]([^()\[\]]+)[)\]]")
_PREFIXES = {"": 0, "d": -1, "c": -2, "m": -3, "u": -6, "n": -9, "p": -12, "f": -15, "k": 3}
_CONCENTRATION = re.compile(r"([dcmunpfk]?)(g|mol|u)/([dcmu]?)l")


def fold(name: str) -> str:
    """A name without its letter case, spaces and punctuation."""
    plain = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_./-]+", "", plain) or plain


def names_dates(header: str) -> bool:
    """Whether a header has `date` in it, as in `Sample date` or `Datum`."""
    return re.search("date|datum", fold(header)) is not None


def split_unit(header: str) -> tuple[str, str]:
    """`HGB (g/dL)` as `HGB` and `g/dL`. Brackets that hold no unit give an empty one."""
    found = _BRACKETS.fullmatch(header)
    if not found:
        return header, ""
    return found[1], found[2].strip() if re.search(r"[/%]", found[2]) else ""


def same_unit(one: str, other: str) -> bool:
    """Whether numbers in the two units mean the same, as in ng/mL and µg/L."""
    return _canonical(one) == _canonical(other)


def _canonical(unit: str) -> tuple[str, int]:
    plain = "".join(unicodedata.normalize("NFKC", unit).casefold().split())
    plain = plain.replace("μ", "u").replace("mcg", "ug").replace("iu/", "u/")
    found = _CONCENTRATION.fullmatch(plain)
    return (found[2] + "/l", _PREFIXES[found[1]] - _PREFIXES[found[3]]) if found else (plain, 0)


def listed(items: list[str], most: int = 12) -> str:
    """Users' text for a message: quoted, so that it cannot drive a terminal, and cut short."""
    shown = ", ".join(map(quoted, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")
