"""Give each marker of a file its prior, and refuse a pair that does not belong together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ownrange.arguments import labels
from ownrange.priors.prior import StratifiedPrior
from ownrange.screening.prior_files import AnyPrior, load_priors
from ownrange.tables.markers import Marker
from ownrange.tables.names import category, fold, listed, quoted
from ownrange.tables.readings import ReadingsFile
from ownrange.tables.roles import Columns
from ownrange.tables.units import convertible


@dataclass(frozen=True)
class Priors:
    """What the `--prior` options offer, by the name of the marker."""

    by_marker: dict[str, AnyPrior]
    paths: list[Path]

    @classmethod
    def load(cls, choices: Sequence[str]) -> "Priors":
        """Each choice is a built-in name or a file, with an optional `MARKER=` before it."""
        by_marker: dict[str, AnyPrior] = {}
        paths = []
        for choice in choices:
            marker, equals, source = choice.partition("=")
            if not equals or Path(choice).exists():
                marker, source = "", choice
            paths.append(Path(source))
            offered = load_priors(source)
            if marker:
                own = [prior for name, prior in offered.items() if fold(name) == fold(marker)]
                if not own and len(offered) > 1:
                    raise ValueError(
                        f"{source} has no prior for {quoted(marker)}, only for "
                        f"{listed(list(offered))}"
                    )
                offered = {marker: (own or list(offered.values()))[0]}
            for name, prior in offered.items():
                if fold(name) in map(fold, by_marker):
                    raise ValueError(
                        f"two priors are given for the marker {quoted(name)}: "
                        "say which is for what with --prior MARKER=FILE"
                    )
                by_marker[name] = prior
        return cls(by_marker, paths)

    def with_stratum(self, columns: Columns) -> Columns:
        """A stratified prior names the column that it was fitted by."""
        stratified = [p for p in self.by_marker.values() if isinstance(p, StratifiedPrior)]
        if columns.stratum and not stratified:
            raise ValueError("--by needs a prior with strata: fit one with ownrange fit --by")
        if columns.stratum or not stratified:
            return columns
        names = {fold(prior.by): prior.by for prior in stratified}
        if len(names) > 1 or not stratified[0].by:
            raise ValueError("the prior has strata: name the column that holds them with --by")
        return replace(columns, stratum=stratified[0].by)

    def match(self, file: ReadingsFile) -> dict[str, AnyPrior]:
        """The prior of each of the file's markers, by the file's name for it."""
        offered = {fold(name): prior for name, prior in self.by_marker.items()}
        # A lone prior suits a column of any name, but not rows that name another marker.
        if len(offered) == 1 == len(file.markers) and ("" in offered or not file.columns.marker):
            matched = {file.markers[0].name: next(iter(offered.values()))}
        else:
            matched = {
                m.name: offered[fold(m.name)] for m in file.markers if fold(m.name) in offered
            }
        if lacking := [m.name or m.column for m in file.markers if m.name not in matched]:
            raise ValueError(
                f"{file.table.source}: there is no prior for {listed(lacking)}, only for "
                f"{listed(list(self.by_marker))}: give each marker one with --prior MARKER=FILE, "
                "or choose markers with --only"
            )
        for marker in file.markers:
            _match_unit(file, marker, matched[marker.name])
            _check_strata(file, marker, matched[marker.name])
        return matched


def place(source: str, marker: str) -> str:
    """Names a file's marker in a message."""
    return f"{source}, marker {quoted(marker)}" if marker else source


def strata_of(prior: AnyPrior, typed: np.ndarray | None) -> np.ndarray | None:
    """The prior's own label for each row: `f` and `Female` find `F`."""
    if typed is None or not isinstance(prior, StratifiedPrior):
        return None
    distinct, codes = labels(typed, "strata")
    # Unknown labels were refused, unless they come with no reading at all.
    spare = next(iter(prior.strata))
    return np.array([_stratum(prior, label) or spare for label in distinct], object)[codes]


def _stratum(prior: StratifiedPrior, label: str) -> str | None:
    if label in prior.strata:
        return label
    alike = [name for name in prior.strata if category(name) == category(label)]
    return alike[0] if len(alike) == 1 else None


def _match_unit(file: ReadingsFile, marker: Marker, prior: AnyPrior) -> None:
    if not marker.unit or not prior.unit:
        return
    if not convertible(marker.unit, prior.unit):
        raise ValueError(
            f"{file.table.source}: {quoted(marker.name or marker.column)} is in the unit "
            f"{quoted(marker.unit)}, but its prior is in {quoted(prior.unit)}: "
            "convert the values, or use a prior in their unit"
        )
    file.convert(marker, prior.unit)


def _check_strata(file: ReadingsFile, marker: Marker, prior: AnyPrior) -> None:
    if not isinstance(prior, StratifiedPrior):
        return
    for label, row in file.strata(marker):
        if _stratum(prior, label) is None:
            raise ValueError(
                f"{file.table.place(row, file.columns.stratum or '')}: "
                f"the prior has no stratum {quoted(label)}, only {listed(list(prior.strata))}: "
                "correct the label, or fit a prior that has it"
            )
