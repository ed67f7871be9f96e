"""AUC intervals from 2,000 resamples, beside SciPy, NumPy that sorts once, and pROC.

The data are simulated. A peer that treats one marker at a time is timed on a few markers and
scaled up; `--whole` times NumPy on all of them.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import timing  # isort: skip

import numpy as np
from scipy import stats

import ownrange as own

RESAMPLES = 2000


def simulate(markers, subjects):
    disease = np.arange(subjects) < subjects // 2
    return np.random.default_rng(0).normal(disease, 1, (markers, subjects)), disease


def with_ownrange(markers, disease):
    found = own.roc(markers.squeeze(), disease).bootstrap("auc", n_resamples=RESAMPLES)
    return np.ravel(found.low)[0], np.ravel(found.high)[0]


def with_scipy(marker, disease):
    def auc(cases, controls, axis):
        m, n = cases.shape[-1], controls.shape[-1]
        ranks = stats.rankdata(np.concatenate([cases, controls], axis), axis=axis)
        return (ranks[..., :m].sum(axis) - m * (m + 1) / 2) / (m * n)

    samples = marker[disease], marker[~disease]
    found = stats.bootstrap(
        samples, auc, n_resamples=RESAMPLES, method="percentile", batch=200, rng=0
    )
    return tuple(found.confidence_interval)


def with_numpy(marker, disease):
    """Sort once, then draw how often each subject counts. Batches stay in the cache."""
    random, batch = np.random.default_rng(0), 50
    cases, controls = np.sort(marker[disease]), np.sort(marker[~disease])
    below, up_to = (np.searchsorted(controls, cases, side) for side in ("left", "right"))

    def counts(n):
        drawn = random.integers(0, n, (batch, n)) + n * np.arange(batch)[:, None]
        return np.bincount(drawn.ravel(), minlength=batch * n).reshape(batch, n)

    pairs, running = [], np.zeros((batch, len(controls) + 1), int)
    for _ in range(RESAMPLES // batch):
        np.cumsum(counts(len(controls)), axis=1, out=running[:, 1:])
        pairs.append(
            np.einsum("ij,ij->i", counts(len(cases)), running[:, below] + running[:, up_to])
        )
    return np.quantile(np.concatenate(pairs) / (2 * len(cases) * len(controls)), [0.025, 0.975])


def with_proc(marker, disease):
    """Seconds inside R, and the interval; None without R or pROC."""
    if not shutil.which("Rscript"):
        return None
    script = (
        "d <- read.table(commandArgs(TRUE)); set.seed(0); t <- system.time(ci <- pROC::ci.auc("
        "pROC::roc(d$V2, d$V1, levels=0:1, direction='<'), method='bootstrap', "
        f"boot.n={RESAMPLES}, progress='none')); cat(t[['elapsed']], ci[1], ci[3])"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "marker.txt"
        np.savetxt(path, np.column_stack([marker, disease]))
        done = subprocess.run(["Rscript", "-e", script, path], capture_output=True, text=True)
    if done.returncode:
        print(f"pROC did not run: {done.stderr.strip()}", file=sys.stderr)
        return None
    seconds, *interval = map(float, done.stdout.split())
    return seconds, interval


def compare(n_markers, subjects):
    markers, disease = simulate(n_markers, subjects)
    compiling, ours = timing.first_and_best(lambda: with_ownrange(markers, disease), 5)
    print(f"\n{n_markers} × {subjects:,} (compilation {compiling:.2f} s)")

    def show(name, seconds, interval):
        ends = ", ".join(f"{end:.4f}" for end in interval)
        print(f"  {name:9}{seconds:9.3f} s {seconds / ours:8.1f}×   first marker: {ends}")

    def peer(work, sample):
        found = []
        seconds = timing.best_of(lambda: found.extend(work(m, disease) for m in sample), 2)
        return seconds * n_markers / len(sample), found[0]

    show("ownrange", ours, with_ownrange(markers, disease))
    show("NumPy", *peer(with_numpy, markers if "--whole" in sys.argv else markers[:40]))
    show("SciPy", *peer(with_scipy, markers[:4]))
    if (found := with_proc(markers[0], disease)) is not None:
        show("pROC", found[0] * n_markers, found[1])


if __name__ == "__main__":
    print(timing.machine())
    compare(200, 1000)
    compare(1, 10_000)
