"""Apply a period and experts' decisions to the screenings of some subjects."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ownrange.cohort.layout import Cohort
from ownrange.panels import PanelScreening
from ownrange.review import signals
from ownrange.review.decisions import EXCLUDE, Decision, Match, matches, spans
from ownrange.review.findings import Findings, closed_findings, open_findings
from ownrange.review.signals import Signal, Timeline
from ownrange.screening.result import Screening


class Reviewed(NamedTuple):
    findings: Findings  # the open ones of the period, and the closed ones of any time
    new: dict[str, np.ndarray]  # by marker: the readings of the period
    counted: dict[str, np.ndarray]  # those of them that no decision has settled
    matched: set[str]  # the `where` of each decision whose reading was found


class _State(NamedTuple):
    """Of one timeline. The masks are in the order of the results."""

    findings: list[Findings]
    matched: set[str]
    new: np.ndarray
    open: np.ndarray  # has an open finding
    closed: np.ndarray  # lies in a closed one


@dataclass(frozen=True)
class Review:
    """What a review brings to a screening. Without either part, every finding is open."""

    since: float | None = None  # in days, as a cohort holds its times
    decisions: Sequence[Decision] = ()

    @property
    def excludes(self) -> bool:
        return any(decision.decision == EXCLUDE for decision in self.decisions)

    def excluded(self, marker: str, cohort: Cohort, together: Collection[str] = ()) -> np.ndarray:
        """The readings that stay out of a marker's baselines.

        A decision on a pattern or the joint test, which `together` names, is about whole samples.
        """
        line = Timeline.of_readings(cohort)
        own = matches((d for d in self.decisions if d.marker == marker), line)
        shared = spans((d for d in self.decisions if d.marker in together), line)
        mask = np.zeros(len(line.row), bool)
        for match in _latest([*own, *shared]):
            mask[line.row[match.stretch]] |= match.decision.decision == EXCLUDE
        return mask

    def of(self, results: Mapping[str, Screening], panel: PanelScreening | None = None) -> Reviewed:
        """Review each marker's screening and, given their `panel`, what they show together."""
        states = {
            name: self._state(
                Timeline.of_readings(result.cohort), signals.of_marker(name, result), result.alpha
            )
            for name, result in results.items()
        }
        counted = {name: s.new & (s.open | ~s.closed) for name, s in states.items()}
        every = list(states.values())
        if panel is not None:
            together = self._state(Timeline.of_samples(panel), signals.of_panel(panel), panel.alpha)
            every.append(together)
            # A closed finding also settles what it adds to its sample's joint test and patterns.
            sample = {name: panel.samples.row[panel.samples.of[name]] for name in results}
            has_open, has_closed = together.open.copy(), together.closed.copy()
            for name, state in states.items():
                has_open[sample[name][state.open]] = True
                has_closed[sample[name][state.closed]] = True
            for name, state in states.items():
                counted[name] |= state.new & together.open[sample[name]]
                counted[name] &= (has_open | ~has_closed)[sample[name]]
        return Reviewed(
            Findings.concatenate([table for state in every for table in state.findings]),
            {name: states[name].new.reshape(r.cohort.shape) for name, r in results.items()},
            {name: counted[name].reshape(r.cohort.shape) for name, r in results.items()},
            set().union(*(state.matched for state in every)),
        )

    def _state(self, line: Timeline, tests: Iterable[Signal], alpha: float) -> _State:
        new = np.full(len(line.row), True) if self.since is None else line.time >= self.since
        has_open, has_closed = np.zeros((2, len(new)), bool)
        findings, matched = [], set()
        for signal in tests:
            its = (d for d in self.decisions if d.marker == signal.marker)
            decided = list(matches((d for d in its if d.kind in ("", signal.kind)), line))
            matched |= {match.decision.where for match in decided}
            closed = np.zeros(len(new), bool)
            for match in decided:
                closed[match.last if signal.onset is None else match.stretch] = True
            found = (signal.p[line.row] < alpha) & new & ~closed
            findings.append(open_findings(signal, line, found))
            findings.append(closed_findings(signal, line, _latest(decided)))
            has_open |= found
            has_closed |= closed
        return _State(findings, matched, *map(line.as_given, (new, has_open, has_closed)))


def _latest(found: Iterable[Match]) -> list[Match]:
    """An expert may change their mind, so only the last decision on each finding is kept."""
    return list({(m.decision.marker, m.decision.kind, *m.last): m for m in found}.values())
