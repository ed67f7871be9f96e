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
from collections.abc import Callable
from pathlib import Path
from typing import Any

folder: Path | None = None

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
    import jax
    import jaxlib
    from jax.experimental import serialize_executable

    assert folder is not None
    # Machine code is valid only for this source, these libraries and this machine.
    source = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("kernels/*.py"))]
    settings = sorted(item for item in os.environ.items() if item[0].startswith(("XLA_", "JAX_")))
    machine = tuple(platform.uname())[:5], jax.devices()[0].device_kind
    identity = repr((key, source, jax.__version__, jaxlib.__version__, machine, settings))
    path = folder / hashlib.sha256(identity.encode()).hexdigest()

    with contextlib.suppress(Exception):  # an entry that is absent or damaged is made again
        return serialize_executable.deserialize_and_load(*pickle.loads(path.read_bytes()))
    compiled = jitted.lower(*arguments).compile()
    with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch) / "kernel"
        draft.write_bytes(pickle.dumps(serialize_executable.serialize(compiled)))
        draft.replace(path)
    return compiled
