"""The `dask` fixture: a real scheduler and two worker processes, on the loopback interface."""

import json
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def dask(tmp_path):
    distributed = pytest.importorskip("distributed")
    processes, contact = [], tmp_path / "scheduler.json"

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", contact]
        processes.append(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--no-nanny", "--nthreads", "1", "--local-directory", tmp_path)
        deadline = time.monotonic() + 90
        while not (contact.exists() and contact.read_text().endswith("}")):
            assert time.monotonic() < deadline, "the scheduler did not start"
            time.sleep(0.2)
        address = json.loads(contact.read_text())["address"]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
            yield SimpleNamespace(address=address, client=client, workers=processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()
