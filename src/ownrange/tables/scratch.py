"""Folders for temporary copies of the data, which only their user can read."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = ".ownrange-"
_LOCK = "in-use"


@contextmanager
def private_folder(parent: Path | None = None) -> Iterator[Path]:
    """Removed on the way out or, if the process is killed outright, by the next run."""
    parent = parent or Path(tempfile.gettempdir())
    _remove_abandoned(parent)
    with tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent) as name:
        folder = Path(name).absolute()
        claim = folder / "claim"
        with claim.open("w") as lock:
            # The lock gets its name only once it is held, so no other run finds it free.
            if _try_lock(lock.fileno()):
                claim.rename(folder / _LOCK)
            yield folder


def _remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(f"{PREFIX}*"):
        with suppress(OSError):
            if (folder / _LOCK).is_file() and folder.lstat().st_uid == os.getuid():
                with (folder / _LOCK).open("r+") as lock:
                    if _try_lock(lock.fileno()):
                        shutil.rmtree(folder)


def _try_lock(descriptor: int) -> bool:
    """The system drops a lock when its holder dies. False if it is held, or there are no locks."""
    if sys.platform == "win32":
        return False
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True
