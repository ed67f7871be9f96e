"""A real Dask scheduler and two worker processes, on the loopback interface."""

import json
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest

import ownrange as own
from ownrange.screening.priors import Component, Prior
from ownrange.tables import cluster, collecting, screening, write_columns

distributed = pytest.importorskip("distributed")

PRIOR = Prior(family="normal", components=(Component(1, 14, 0.7),), within=0.6, side="both")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@pytest.fixture
def dask(tmp_path):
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


def test_results_equal_the_local_ones_though_a_worker_dies(cli, dask, tmp_path, monkeypatch):
    values = own.simulate(PRIOR, n_subjects=300, n_readings=10, seed=0).round(1)
    values[:5, 6:] += 4
    local = own.screen(values, prior=PRIOR).to_dict()
    for name, column in own.screen(values, prior=PRIOR, client=dask.client).to_dict().items():
        np.testing.assert_array_equal(column, local[name])

    order = np.random.default_rng(0).permutation(values.size)
    columns = {"subject": order // 10, "day": order % 10, "value": values.ravel()[order]}
    write_columns(columns, tmp_path / "in.csv")
    PRIOR.save(tmp_path / "prior.toml")
    command = ("screen", tmp_path / "in.csv", "--prior", tmp_path / "prior.toml", "--by-subject")
    here = cli(*command, tmp_path / "here.csv")

    add, alive = collecting.Collector.add, []

    def add_and_kill(*arguments):
        alive.append(dask.workers[0].poll() is None)
        if len(alive) == 3:
            dask.workers[0].kill()
            dask.workers[0].wait()
        add(*arguments)

    monkeypatch.setattr(collecting.Collector, "add", add_and_kill)
    monkeypatch.setattr(screening, "CLUSTER_PART_ROWS", 200)
    there = cli(*command, tmp_path / "there.csv", "--scheduler", dask.address)
    assert alive == [True] * 3 + [False] * 12
    assert (there.status, there.out) == (0, here.out)
    assert (tmp_path / "there.csv").read_text() == (tmp_path / "here.csv").read_text()

    dask.workers[1].kill()
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 1)
    stranded = cli(*command, tmp_path / "none.csv", "--scheduler", dask.address)
    assert (stranded.status, stranded.out) == (2, "")
    assert "no worker" in stranded.err


@pytest.mark.parametrize(
    ("scheme", "message"),
    [("tcp", "no Dask scheduler"), ("tls", "needs certificates"), ("http", "tcp://HOST:PORT")],
)
def test_a_scheduler_that_cannot_be_reached_gets_a_message(monkeypatch, scheme, message):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"{scheme}://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ValueError, match=message), cluster.connect(address):
            pass
