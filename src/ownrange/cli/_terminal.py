"""Messages and progress, on standard error."""

import datetime
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SECONDS_BETWEEN_LOG_LINES = 10.0


def say(*paragraphs: str) -> None:
    """Names from a file must not be able to send control codes to a terminal."""
    for paragraph in filter(None, paragraphs):
        print("\n".join(map(printable, paragraph.split("\n"))), file=sys.stderr)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that any thread may call with the amount just finished."""
    lock, done, start = threading.Lock(), 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done
        with lock:
            done += amount
            words = f"{done:,}" + (f" of {total:,}" if total else "")
            if total and done:
                left = (time.monotonic() - start) * max(total - done, 0) / done
                words += f", about {datetime.timedelta(seconds=round(left))} left"
            show(words)

    with stages(label) as show:
        yield advance


@contextmanager
def stages(label: str) -> Iterator[Callable[[str], None]]:
    """Yield a function that takes a few words on how far the work has come.

    A terminal gets one line that vanishes at the end. A log gets a line now and then.
    """
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

        columns = (
            SpinnerColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False),
        )
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as line:
            task = line.add_task(printable(label), total=None)
            yield lambda words: line.update(task, description=printable(f"{label}: {words}"))
        return
    last = time.monotonic()

    def log(words: str) -> None:
        nonlocal last
        if time.monotonic() - last >= SECONDS_BETWEEN_LOG_LINES:
            last = time.monotonic()
            say(f"{label}: {words}")

    yield log
