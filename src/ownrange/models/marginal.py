"""Each subject's log likelihood, as the sum of a family's `update` densities, with its gradient."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ownrange.cohort import segments
from ownrange.kernels import blocks
from ownrange.kernels.parameters import LOG_ROOT_2PI, Outliers, Parameters, Reading
from ownrange.models.baselines import Baselines
from ownrange.models.family import Family, Marginal, State
from ownrange.models.questions import take
from ownrange.models.scan import Frame, choose

LONGEST = 64  # readings of one subject, and the length of a lane
_LANES = 32
# The nodes span this many SDs of a rough posterior, which counts each reading for a quarter of
# what it tells about σ. That leaves them about 1.5 true SDs apart.
_NODES, _REACH, _PRECISION_PER_READING = 12, 4.2, 0.5
_NO_OUTLIERS = Outliers(1e-12, 1.0, 0.0, 0.5)  # a share of exactly zero has no finite gradient


def summed(
    rows: tuple[Array, Array, Reading, Array], parameters: Parameters, family: Family
) -> tuple[Array, Parameters, Array]:
    """Rows are lanes of [T] steps: which start and end a subject, the readings, and a rough σ.

    Each node runs in a lane of its own, and each step has its own copy of the parameters. All is
    then elementwise, which a CPU differentiates several times faster than sums. Returns the log
    likelihood at each subject's last step, and its gradients in each step's copy and reading.
    """
    lanes, steps = rows[0].shape
    first, _, readings, rough = jax.tree.map(
        lambda a: jnp.tile(jnp.moveaxis(a, 0, -1), _NODES), rows
    )
    even = np.repeat(np.linspace(-_REACH, _REACH, _NODES, dtype=rough.dtype), lanes)

    def start(p: Parameters, evidence: Array) -> tuple[State, Array]:
        """The state at one node around a subject's rough posterior, and that node's log weight."""
        precision, log_ratio = evidence
        width = jax.lax.rsqrt(1 + precision * p.spread_sd**2)
        z = width * (width * precision * p.spread_sd * log_ratio + even)
        log_cell = jnp.log(width * 2 * _REACH / (_NODES - 1))
        return family.init(p, z[None]), log_cell - z * z / 2 - LOG_ROOT_2PI

    def advance(
        carry: tuple[State, Array], step: tuple[Parameters, Array, Reading, Array]
    ) -> tuple[tuple[State, Array], Array]:
        p, is_first, reading, evidence = step
        state, so_far = choose(is_first, start(p, evidence), carry)
        state, log_density = family.update(p, state, reading)
        return (state, so_far + log_density), so_far + log_density

    def by_node(array: Array) -> Array:
        return array.reshape(steps, _NODES, lanes)

    def run(copies: Parameters, values: Array) -> Array:
        blank = jax.tree.map(jnp.ones_like, start(take(copies, 0), rough[0]))
        # Repeating each step on the way back costs less than storing its parts.
        repeating = jax.checkpoint(advance, prevent_cse=False)
        return jax.lax.scan(
            repeating, blank, (copies, first, readings._replace(value=values), rough)
        )[1]

    copies = jax.tree.map(
        lambda a: jnp.broadcast_to(a[..., None], (steps, *a.shape, len(even))), parameters
    )
    joint, pull_back = jax.vjp(run, copies, readings.value)
    log_likelihood = jax.nn.logsumexp(by_node(joint), axis=1, keepdims=True)
    posterior = jnp.where(rows[1].T[:, None], jnp.exp(by_node(joint) - log_likelihood), 0)
    gradients = pull_back(posterior.reshape(joint.shape))
    summing = jnp.ones(_NODES, joint.dtype)
    gradient, by_value = jax.tree.map(lambda a: (summing @ by_node(a)).T, gradients)
    return log_likelihood[:, 0].T, gradient, by_value


def prepare(family: Family, known: Baselines) -> Callable[[Parameters], Marginal]:
    """The likelihood of subjects with at most LONGEST readings, as a function of one component."""
    if direct := family.marginal_directly(known):
        return direct
    subject = known.readings.subject
    first = segments.starts(subject)
    group = np.cumsum(first) - 1
    series = known.series(bool(known.readings.censored.any()))
    index, slot = segments.lanes(group, LONGEST)
    last, spare = np.roll(first, -1), np.ones(index.shape, bool)
    spare.flat[slot] = False  # a spare slot starts afresh, and ends no subject
    starts, ends, readings, rough = take(
        (first, last, series, _rough_spreads(series, first)[group]), index
    )
    exact = np.bincount(group, known.readings.censored == 0)

    def by_subject(by_step: np.ndarray) -> np.ndarray:
        return np.bincount(group, by_step.ravel()[slot])

    def marginal(parameters: Parameters) -> Marginal:
        frame = Frame.of(family, parameters)
        given = parameters.standardised(frame.origin, frame.unit)
        # With neutral values for absent terms, one compiled kernel serves most forms of a family.
        if "drift" in family.terms and given.drift is None:
            given = given._replace(drift=0.0)
        if "outliers" in family.terms and given.outliers is None:
            given = given._replace(outliers=_NO_OUTLIERS)
        rows = starts | spare, ends & ~spare, frame.reading(readings), rough
        log_likelihood, gradient, by_value = blocks.run(
            summed, rows, given, block=_LANES, dtype=frame.dtype, family=family.compiled_as
        )
        gradient = gradient._replace(
            **{term: None for term in family.terms if getattr(parameters, term) is None}
        )
        gradient = jax.tree.map(by_subject, gradient)
        return Marginal(
            log_likelihood.ravel()[slot[last]] - exact * np.log(frame.unit),
            gradient._replace(mean=gradient.mean / frame.unit, sd=gradient.sd / frame.unit),
            by_value.ravel()[slot].astype(float) / frame.unit,
        )

    return marginal


def _rough_spreads(series: Reading, first: np.ndarray) -> np.ndarray:
    """[S, 2]: how much each subject's changes say about log σ, and its distance from the usual."""
    group = np.cumsum(first) - 1
    seen = ~first
    if series.censored is not None:
        seen &= (series.censored == 0) & (np.roll(series.censored, 1) == 0)
    change = abs(np.diff(series.value, prepend=0)) + np.sqrt(series.rounding)
    changes = np.bincount(group, seen)
    size = np.bincount(group, change * seen) / np.maximum(changes, 1)
    usual = np.median(size[size > 0]) if size.any() else 1.0
    # A subject far beyond this range has slips or identical readings, and no such σ.
    return np.c_[_PRECISION_PER_READING * changes, np.log(np.clip(size / usual, 0.02, 50))]
