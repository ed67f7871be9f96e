"""Run the accuracy checks and the speed benchmarks on whatever device JAX finds.

python benchmarks/on_device.py [CASES]

It needs only JAX, NumPy and SciPy.
"""

import timing  # isort: skip

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PATHS = [str(ROOT / "src"), str(ROOT / "tests")]
sys.path[:0] = PATHS
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leave room for the benchmarks
BENCHMARKS = ("screening.py", "bootstrap.py", "roc.py")


def accuracy(cases):
    import generated
    import numpy as np

    import ownrange as own

    passed = True
    makers = {f: partial(generated.case, family=f) for f in ("normal-cv", "normal", "lognormal")}
    for family, make in (makers | {"drift and fading": generated.drifting_case}).items():
        errors = [generated.errors(*make(seed)) for seed in range(cases)]
        limit, tail = np.max(errors, axis=0)
        print(f"{family}, {cases} cases: limits at {limit:.0%} of tolerance, p within {tail:.3%}")
        passed &= limit < 1 and tail < 0.01
    values = own.simulate("te-male", 1000, 20)
    fast, exact = (own.screen(values, prior="te-male", engine=e) for e in ("tables", "quadrature"))
    limit, tail = (
        abs(getattr(fast, a) / getattr(exact, a) - 1).max() for a in ("upper", "p_value")
    )
    print(f"tables against the quadrature: limits within {limit:.1e}, p within {tail:.3%}")
    return passed and limit < 1e-4 and tail < 0.01


if __name__ == "__main__":
    print(timing.machine())
    if not accuracy(int(sys.argv[1]) if sys.argv[1:] else 40):
        sys.exit("accuracy is outside its tolerance on this device")
    for name in BENCHMARKS:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(PATHS)}
        subprocess.run([sys.executable, ROOT / "benchmarks" / name], check=True, env=environment)
