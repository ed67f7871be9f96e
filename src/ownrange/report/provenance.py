"""What a reader needs to repeat a screening years later."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any

import numpy as np

from ownrange import __version__
from ownrange.report import wording
from ownrange.report.record import Marker

MOST_LISTED_ROWS = 40_000  # over all markers and reasons
WHY_NOT_TESTED = {
    "missing": "There is no value.",
    "unreadable": "The cell holds text that is not a number.",
    "invalid": "The input marks the reading as not valid.",
    "duplicate": "The row repeats an earlier one exactly, which was tested in its place.",
    "impossible": "The model cannot produce this value, such as a negative concentration.",
    "no time": "The reading has no time, so it cannot be put in order.",
    "too few readings": "This method needs more earlier readings.",
    "not converged": "The computation did not reach its accuracy, so it gives no verdict.",
}


@dataclass(frozen=True)
class Source:
    """Where the readings came from, and how they were read.

    `name` and `notes` can quote anyone's data, so a report with pseudonyms prints neither, and a
    dossier does not print the notes.
    """

    name: str = ""
    sha256: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    notes: Sequence[str] = ()


def checksum(path: str | os.PathLike[str]) -> str:
    """A file's SHA-256. For a folder, that of its files' `sha256sum` lines, sorted by path."""
    root = Path(path)
    if not root.is_dir():
        with root.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    names = sorted(p.relative_to(root).as_posix() for p in root.rglob("*") if p.is_file())
    lines = "".join(f"{checksum(root / name)}  {name}\n" for name in names)
    return hashlib.sha256(os.fsencode(lines)).hexdigest()


def facts(source: Source) -> dict[str, str]:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("JAX", "NumPy", "SciPy"))
    return {
        "Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "Software": f"ownrange {__version__}, on Python {python_version()} with {libraries}",
        "Input": wording.shown(source.name) or "not stated",
        "SHA-256 of the input": source.sha256 or "not stated",
    }


def model(marker: Marker) -> dict[str, str]:
    """The settings as they took effect, and the text of the prior's file."""
    result = marker.result
    baseline = "every earlier reading" if result.baseline == "all" else "unflagged earlier readings"
    settings = (
        f"Method {result.method}; α = {result.alpha:g}; {wording.SIDES[result.side]}; "
        f"baseline: {baseline}; times: {result.cohort.time_unit or 'none, so in order of rows'}."
    )
    return {"marker": marker.label, "settings": settings, "prior": result.prior.to_toml()}


def untested(parts: Sequence[tuple[str, Mapping[str, np.ndarray]]]) -> list[dict[str, Any]]:
    """The rows that were not tested, by marker and reason, from each marker's result columns."""
    groups = []
    for name, columns in parts:
        left = np.isnan(columns["p_value"])
        status, rows = columns["status"][left], columns["row"][left]
        groups += [(name, reason, rows[status == reason]) for reason in sorted(set(status))]
    most = max(MOST_LISTED_ROWS // max(len(groups), 1), 5)
    return [
        {
            "marker": name,
            "status": reason,
            "why": WHY_NOT_TESTED.get(reason, ""),
            "count": len(rows),
            "rows": (listed := wording.ranges(rows, most)),
            "cut": listed.endswith("more"),
        }
        for name, reason, rows in groups
    ]
