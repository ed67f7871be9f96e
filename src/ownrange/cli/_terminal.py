"""Messages and progress, on standard error."""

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
    """Yield a function that any thread may call with the amount just finished.

    A terminal gets a bar that vanishes at the end. A log gets a line now and then.
    """
    if not sys.stderr.isatty():
        yield _logger(label, total)
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(printable(label)), total=total)
        yield lambda amount: bar.advance(task, amount)


def _logger(label: str, total: int | None) -> Callable[[int], None]:
    lock, done, last = threading.Lock(), 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, last
        with lock:
            done += amount
            if time.monotonic() - last >= SECONDS_BETWEEN_LOG_LINES:
                last = time.monotonic()
                say(f"{label}: {done:,}" + (f" of {total:,}" if total else ""))

    return advance
