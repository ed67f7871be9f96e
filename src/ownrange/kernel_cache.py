"""Keep compiled kernels on disk between runs of the command line.

JAX's own cache skips compilation but not tracing, which takes longer than screening a small
file. The library leaves `folder` unset, and so writes nothing.
"""

import contextlib
import hashlib
import os
import pickle
import platform
import tempfile
import threading
import time
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

folder: Path | None = None
MOST_BYTES = 256 << 20  # some hundreds of kernels, where one command uses about ten

_loaded: dict[str, Callable[..., Any]] = {}
_lock = threading.Lock()


def stored(jitted: Any, name: str, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    """`jitted`, compiled for arguments like these. `name` must say all that it computes."""
    import jax

    leaves, tree = jax.tree.flatten(arguments)
    key = repr((name, str(tree), [(leaf.shape, leaf.dtype.str) for leaf in leaves]))
    with _lock:
        if key not in _loaded:
            _loaded[key] = _load_or_compile(jitted, key, arguments)
        return _loaded[key]


def _load_or_compile(jitted: Any, key: str, arguments: tuple[Any, ...]) -> Callable[..., Any]:
    from jax.experimental import serialize_executable

    assert folder is not None
    path = folder / hashlib.sha256(_identity() + key.encode()).hexdigest()
    with contextlib.suppress(Exception):  # an entry that is absent or damaged is made again
        loaded = serialize_executable.deserialize_and_load(*pickle.loads(path.read_bytes()))
        with contextlib.suppress(OSError):  # many file systems do not record a read themselves
            os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
        return loaded
    compiled = jitted.lower(*arguments).compile()
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch) / "kernel"
        draft.write_bytes(pickle.dumps(serialize_executable.serialize(compiled)))
        draft.replace(path)
        _trim(folder)
    return compiled


@cache
def _identity() -> bytes:
    """Machine code is valid only for this source, these libraries and this processor."""
    import jax
    import jaxlib

    source = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    settings = sorted(item for item in os.environ.items() if item[0].startswith(("XLA_", "JAX_")))
    machine = tuple(platform.uname())[:5], jax.devices()[0].device_kind, _cpu_features()
    rest = repr((jax.__version__, jaxlib.__version__, machine, settings))
    return hashlib.sha256(b"\0".join([*source, rest.encode()])).digest()


def _cpu_features() -> list[str]:
    """NumPy knows the vector instructions on every system. Linux lists all the others too."""
    known = import_module("numpy._core._multiarray_umath").__cpu_features__
    features = {name for name, present in known.items() if present}
    with contextlib.suppress(OSError):
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        features |= {line for line in lines if line.startswith(("flags", "Features"))}
    return sorted(features)


def _trim(kernels: Path) -> None:
    """Remove the kernels that have gone unused for longest, until the rest fit `MOST_BYTES`."""
    entries = {path: path.stat() for path in kernels.glob("[0-9a-f]" * 64)}
    total = 0
    for path in sorted(entries, key=lambda path: -entries[path].st_atime_ns):
        total += entries[path].st_size
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)
