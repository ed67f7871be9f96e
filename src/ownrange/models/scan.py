"""Answer questions by one scan of a family's `predict` and `update`, on the device.

Subjects lie end to end in lanes. Each step may answer one question, and then absorb one reading.
The nodes in the spread cannot move during a scan, so each step also says whether they served its
posterior. Where they did not, that subject is scanned again on nodes around it. A question keeps
the first answer that was good, so no answer depends on later readings or on other subjects.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ownrange.cohort import segments
from ownrange.kernels import blocks
from ownrange.kernels.parameters import Number, Parameters, Reading
from ownrange.kernels.tails import Answer, Query, answer_mixture, total
from ownrange.models.family import Family, State
from ownrange.models.questions import Task, put, take, unanswered

FEW_NODES, MANY_NODES = 24, 64
# In the spread's standard score. The top reaches further, since large spreads make the tails.
WINDOW = (-5.5, 7.0)
_FOLLOWING = (-5.0, 8.0)  # the same in a posterior's SDs, where the top falls off more slowly
# The trapezoid rule errs by 2·exp(−2π²/h²) for nodes h SDs apart: 2e-5 at this spacing.
_SPACING = 1.3
# A far tail is as sharp a function of log σ as the likelihood of this many more readings.
_TAIL_READINGS = 6
_LOW_EDGE = 1e-5  # the most weight on the first node
_HIGH_EDGE = 1e-3  # the most on the last, as a share of the smallest tail that must be accurate
_SMALLEST_TAIL = 1e-6
_MOST_SCANS = 200

# Of one call, whose temporaries then stay in a processor's cache. Few subjects need many nodes.
LANES, STEPS = {FEW_NODES: 64, MANY_NODES: 16}, 128
LARGEST_DISTANCE = 1e8  # typical σs from the population's centre that float32 can square twice


class Step(NamedTuple):
    first: Number  # starts a subject
    absorbs: Number
    reading: Reading
    gap: Number  # from the last baseline reading to the question
    query: Query  # with a NaN level if there is no question
    window: Number  # [2] the first and last node
    parameters: Parameters | None  # if they differ by subject


class Judged(NamedTuple):
    answer: Answer
    served: Number  # whether the nodes covered the posterior and resolved it
    window: Number  # [2] where they should lie: for this question if not, and else for later ones


class Frame(NamedTuple):
    """The origin and unit in which a family's functions see the readings, and their precision."""

    origin: float = 0.0
    unit: float = 1.0
    dtype: type = np.float64

    @classmethod
    def of(cls, family: Family, parameters: Parameters) -> "Frame":
        if not family.location_scale:
            return cls()
        centre = float(parameters.set_point_moments()[0])
        return cls(centre, float(np.exp(parameters.log_spread)), np.float32)

    def reading(self, reading: Reading) -> Reading:
        value = (reading.value - self.origin) / self.unit
        if self.dtype is np.float32:
            value = np.clip(value, -LARGEST_DISTANCE, LARGEST_DISTANCE)
        return reading._replace(value=value, rounding=reading.rounding / self.unit**2)


def lanes_last(tree: State) -> State:
    """Turn arrays from the host's order of axes to the device's, or back."""
    return jax.tree.map(jnp.transpose, tree)


def choose(condition: Array, these: State, others: State) -> State:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), these, others)


def for_lanes(parameters: Parameters, lanes: int) -> Parameters:
    return jax.tree.map(lambda a: jnp.broadcast_to(a.T[..., None], (*a.T.shape, lanes)), parameters)


def even_nodes(window: Array, nodes: int) -> Array:
    return (
        window[0] + (window[1] - window[0]) * jnp.linspace(0, 1, nodes, dtype=window.dtype)[:, None]
    )


def scan(
    rows: tuple[Step, State], shared: tuple[Parameters, Array], family: Family, nodes: int
) -> tuple[Judged, State]:
    """Rows are lanes: their [T] steps, and the state that the last call left.

    Returns what each step found, and the state to carry on from.
    """
    steps = jax.tree.map(lambda a: jnp.moveaxis(a.T, -2, 0), rows[0])
    parameters, sides = shared

    def advance(state: State, step: Step) -> tuple[State, Judged]:
        p = step.parameters or for_lanes(parameters, len(step.first))
        z = even_nodes(step.window, nodes)
        state = jax.lax.cond(
            step.first.any(), lambda: choose(step.first, family.init(p, z), state), lambda: state
        )

        def judge() -> Judged:
            found = answer_mixture(family.predict(p, state, step.gap), step.query, sides)
            found = jax.tree.map(lambda a: a.astype(z.dtype), found)
            return Judged(found, *_check_nodes(family.node_weights(state), z, p, step.query.level))

        def skip() -> Judged:
            return Judged(Answer(step.window, step.window, step.gap), step.first, step.window)

        def absorb() -> State:
            return choose(step.absorbs, family.update(p, state, step.reading)[0], state)

        found = jax.lax.cond(jnp.isnan(step.query.level).all(), skip, judge)
        return jax.lax.cond(step.absorbs.any(), absorb, lambda: state), found

    state, found = jax.lax.scan(advance, lanes_last(rows[1]), steps)
    return jax.tree.map(lambda a: jnp.moveaxis(a, -1, 0), found), lanes_last(state)


def _check_nodes(
    weight: Array | None, z: Array, p: Parameters, level: Array
) -> tuple[Array, Array]:
    if weight is None:
        return jnp.ones(len(level), bool), z[:2]
    cell, span = z[1] - z[0], z[-1] - z[0]
    negligible = _HIGH_EDGE * jnp.minimum(jnp.minimum(level, 1 - level), _SMALLEST_TAIL)
    cut_low, cut_high = weight[0] > _LOW_EDGE, weight[-1] > negligible
    centre = total(weight * z)
    variance = total(weight * (z - centre) ** 2)
    fine = 1 / variance + 2 * _TAIL_READINGS * p.spread_sd**2 < (_SPACING / cell) ** 2

    kept = weight > negligible
    low = jnp.where(cut_low, z[0] - span, jnp.where(kept, z, jnp.inf).min(axis=0) - cell)
    high = jnp.where(cut_high, z[-1] + span, jnp.where(kept, z, -jnp.inf).max(axis=0) + cell)
    margin = (high - low) / 8  # for the posterior to move in, with later readings
    if len(z) == MANY_NODES:  # no narrower window is to be had
        fine |= high - low + 2 * margin > 0.7 * span
    served = fine & ~cut_low & ~cut_high
    following = centre + jnp.sqrt(variance) * jnp.array(_FOLLOWING, z.dtype)[:, None]
    return served, jnp.where(served, following, jnp.stack([low - margin, high + margin]))


def answer(family: Family, task: Task) -> Answer:
    known = task.known
    result, everyone = unanswered(len(known.n)), np.arange(len(known.n))
    window = np.tile(WINDOW, (len(known.n), 1))
    longest = _longest_in_window(task.parameters)

    def attempt(rows: np.ndarray, nodes: int, censoring: bool, most: float = np.inf) -> np.ndarray:
        """Judge `rows` on at `most` so many readings, and return those that were not served."""
        if not rows.size:
            return rows
        # As a rule all are asked, in order, and a slice copies nothing.
        these = slice(None) if np.array_equal(rows, everyone) else rows
        n = np.minimum(known.n[these], most).astype(int)
        found = _scan_rows(family, task, these, n, take(window, these), nodes, censoring)
        put((*result, window), these, (*found.answer, found.window))
        return rows[~found.served]

    def with_few_nodes(rows: np.ndarray, censoring: bool) -> np.ndarray:
        """A long series carries on around what its start has shown to its first long question."""
        long = known.n[rows] > longest
        if not long.any():
            return attempt(rows, FEW_NODES, censoring)
        opening = segments.count_before(long, known.subject[rows]) == 0
        left = attempt(rows[opening], FEW_NODES, censoring, longest)
        left = np.append(left[known.n[left] <= longest], attempt(rows[long], FEW_NODES, censoring))
        return rows[np.isin(rows, left)]

    # Each subject's own readings pick the kernel, so its neighbours cannot change its last digits.
    order = np.argsort(known.subject * (known.n.max() + 1) + known.n, kind="stable")
    censored = segments.anywhere(known.censored[order], known.subject[order])
    for censoring in (False, True):
        rows = order[censored == censoring]
        if longest:
            rows = with_few_nodes(rows, censoring)
        for _ in range(_MOST_SCANS):
            rows = attempt(rows, MANY_NODES, censoring)
        put(result, rows, unanswered(len(rows)))
    return result


def _longest_in_window(parameters: Parameters) -> int:
    """The longest baseline that the few nodes resolve in the prior's window; 0 if it is too wide.

    After n readings, log σ is known to 1/√(2n).
    """
    cell = np.ptp(WINDOW) / (FEW_NODES - 1)
    most = ((_SPACING / cell) ** 2 - 1) / (2 * max(parameters.spread_sd, 1e-3) ** 2)
    return int(most) - _TAIL_READINGS if most > 2 * _TAIL_READINGS else 0


def _scan_rows(
    family: Family,
    task: Task,
    rows: np.ndarray | slice,
    n: np.ndarray,
    window: np.ndarray,
    nodes: int,
    censoring: bool,
) -> Judged:
    """Scan the questions in `rows`, sorted by subject and n, on each subject's first window."""
    known, frame, lanes = task.known, Frame.of(family, task.parameters), LANES[nodes]
    subject = known.subject[rows]
    first = segments.starts(subject)
    final, group = np.roll(first, -1), np.cumsum(first) - 1
    # A second question on the same baseline takes its own step, after one that absorbs nothing.
    again = ~first & ~segments.starts(n)
    position = n + segments.count_before(again, subject) + again
    length = position[final] + 1
    begin, shape = segments.deal(length, lanes * blocks.growth(), STEPS)
    asks = begin[group] + position

    owner = np.repeat(np.arange(len(length)), length)
    slots = begin[owner] + segments.positions(owner)
    absorbs = np.zeros(np.prod(shape), bool)
    absorbs[slots] = True
    absorbs[asks[final]] = absorbs[asks[again] - 1] = False
    takes = slots[absorbs[slots]]
    reader = np.repeat(np.arange(len(length)), n[final])
    baseline = (known.last - known.n + 1)[rows][final][reader] + segments.positions(reader)

    def laid(values: Number, at: np.ndarray, blank: float = 0.0) -> np.ndarray:
        kind = bool if values.dtype == bool else frame.dtype
        spread = np.full((len(absorbs), *values.shape[1:]), blank, kind)
        with np.errstate(over="ignore"):
            put([spread], at, [values])
        return spread.reshape(*shape, *values.shape[1:])

    reading = frame.reading(take(known.series(censoring), baseline))
    points, level = take(task.query, rows)
    own = task.by_subject and take(task.by_subject, subject[final][owner])
    steps = Step(
        laid(np.ones(len(begin), bool), begin),
        absorbs.reshape(shape),
        jax.tree.map(lambda a: laid(a, takes), reading),
        laid(np.where(n > 0, task.time[rows] - known.at_last(known.readings.time)[rows], 0), asks),
        Query(laid((points - frame.origin) / frame.unit, asks), laid(level, asks, np.nan)),
        laid(take(window, np.flatnonzero(first)[owner]), slots),
        own and jax.tree.map(lambda a: laid(a, slots, 1.0), own.standardised(*frame[:2])),
    )
    shared = task.parameters.standardised(*frame[:2]), np.array([task.sides.start, task.sides.stop])
    state, stretches = blank_state(family, shared[0], nodes, shape[0], frame.dtype), []
    for start in range(0, shape[1], STEPS):
        stretch = jax.tree.map(lambda a, i=start: a[:, i : i + STEPS], steps)
        found, state = blocks.run(
            scan,
            (stretch, state),
            shared,
            block=lanes,
            dtype=frame.dtype,
            family=family.compiled_as,
            nodes=nodes,
        )
        stretches.append(found)

    def asked(*parts: np.ndarray) -> np.ndarray:
        joined = np.concatenate(parts, axis=1)
        return joined.reshape(-1, *joined.shape[2:]).take(asks, axis=0)

    found = jax.tree.map(asked, *stretches)
    tails, limits, density = (column.astype(float) for column in found.answer)
    return found._replace(
        answer=Answer(tails, frame.origin + frame.unit * limits, density / frame.unit)
    )


def blank_state(
    family: Family, parameters: Parameters, nodes: int, lanes: int, dtype: type
) -> State:
    """A lane starts with a subject's first step, which discards this."""

    leaves, tree = jax.tree.flatten(parameters)
    return _blank_state(family, tree, tuple(map(np.shape, leaves)), nodes, lanes, dtype)


@lru_cache(maxsize=32)
def _blank_state(
    family: Family, tree: Any, shapes: Any, nodes: int, lanes: int, dtype: type
) -> State:
    def init() -> State:
        parameters = jax.tree.unflatten(tree, map(jnp.ones, shapes))
        return lanes_last(family.init(for_lanes(parameters, lanes), jnp.zeros((nodes, lanes))))

    with blocks.settings():
        return jax.tree.map(lambda a: np.ones(a.shape, dtype), jax.eval_shape(init))
