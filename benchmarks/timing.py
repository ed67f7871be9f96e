"""What every benchmark shares. Import it first: it clears settings that slow NumPy down."""

import os
import platform
import time

for _name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_name, None)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_of(work, repeats=3):
    return min(seconds(work) for _ in range(repeats))


def in_turns(ours, peer, repeats=3):
    """The best seconds of each. Taking turns lets both meet the machine's quiet moments."""
    turns = [(seconds(ours), seconds(peer)) for _ in range(repeats)]
    return tuple(map(min, zip(*turns, strict=True)))


def first_and_best(work, repeats=3):
    """Seconds of compilation (the first call less a warm one), and of the best warm call."""
    first = seconds(work)
    best = best_of(work, repeats)
    return max(first - best, 0.0), best


def machine():
    import jax

    device = jax.devices()[0].device_kind
    return f"{platform.machine()}, {os.cpu_count()} cores, JAX {jax.__version__} on {device}"
