"""Run parts on a Dask cluster. Only this machine reads and writes files."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

PATIENCE_SECONDS = 60  # for a cluster that has no worker
CONNECT_SECONDS = 10
MOST_IN_FLIGHT = 32


@contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """A Dask client for the scheduler at `address`, or None if there is no address."""
    if address is None:
        yield None
        return
    try:
        import dask
        from distributed import Client, Security
    except ImportError:
        raise ValueError("--scheduler needs Dask: pip install 'ownrange[dask]'") from None
    form = re.fullmatch(r"(?:(tcp|tls)://)?[^/\s]+:\d+", address)
    if not form:
        raise ValueError(f"--scheduler takes tcp://HOST:PORT or tls://HOST:PORT, not {address!r}")
    if form[1] == "tls" and Security().get_connection_args("client")["ssl_context"] is None:
        raise ValueError(
            "a tls:// address needs certificates: set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, "
            "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT and DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY"
        )
    # Parts are sent on purpose, and the scheduler keeps them to replace a lost worker's results.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
        try:
            client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, RuntimeError):
            raise ValueError(
                f"no Dask scheduler answers at {address}: start one with `dask scheduler`, "
                "and check the address and the TLS settings"
            ) from None
        with client:
            yield client


def remote_map(client: Any, work: Callable[[T], R], items: Iterable[T]) -> Iterator[tuple[T, R]]:
    """Each item with its result, in order. Only a few are in flight, so memory stays bounded."""
    pending: deque[tuple[T, Any]] = deque()
    for item in items:
        pending.append((item, client.submit(work, item, pure=False)))
        while len(pending) > min(2 * max(len(client.nthreads()), 1), MOST_IN_FLIGHT):
            yield _finish(client, *pending.popleft())
    while pending:
        yield _finish(client, *pending.popleft())


def _finish(client: Any, item: T, future: Any) -> tuple[T, Any]:
    from distributed import KilledWorker

    while True:
        try:
            return item, future.result(timeout=PATIENCE_SECONDS)
        except TimeoutError:
            if not client.nthreads():
                raise OSError("the cluster has no worker: start one with `dask worker`") from None
        except KilledWorker:
            raise OSError("workers keep dying on one part: give them more memory") from None
        except CancelledError:
            raise OSError("the scheduler was lost: start it again and repeat the run") from None
