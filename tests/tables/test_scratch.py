"""After a kill or a full disk, no output is half written and no copy of the data stays."""

import os
import signal
import stat
import subprocess
import sys
import time

import numpy as np
import pytest

from ownrange.tables import write_columns
from ownrange.tables.scratch import private_folder

resource = pytest.importorskip("resource")

DIES_WHILE_WRITING = """
import os, signal, sys
from ownrange.tables import atomic_output
with atomic_output(sys.argv[1]) as draft:
    draft.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_run_leaves_the_earlier_output_and_the_next_run_tidies_up(tmp_path):
    output = tmp_path / "out.csv"
    output.write_text("earlier")
    subprocess.run([sys.executable, "-c", DIES_WHILE_WRITING, output], check=False)
    assert output.read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2
    write_columns({"a": [1]}, output)
    assert list(tmp_path.iterdir()) == [output]


def test_a_run_leaves_the_folder_of_a_live_one_alone(tmp_path):
    with private_folder(tmp_path) as first, private_folder(tmp_path):
        assert first.exists()


def test_the_copy_of_standard_input_is_private_and_goes_on_a_polite_kill(tmp_path):
    command = [sys.executable, "-m", "ownrange", "screen", "-", "--prior", "te-male"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as run:
        deadline = time.monotonic() + 90
        while not (copies := list(tmp_path.glob("*/input*"))):
            assert run.poll() is None
            assert time.monotonic() < deadline
            time.sleep(0.1)
        assert stat.S_IMODE(copies[0].parent.stat().st_mode) == 0o700
        run.terminate()
        assert run.wait(60) == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_full_disk_is_an_os_error_that_leaves_the_earlier_output(tmp_path, suffix):
    output = tmp_path / f"out.{suffix}"
    output.write_text("earlier")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))  # writes past this size fail
    try:
        with pytest.raises(OSError, match="too large"):
            write_columns({"a": np.random.default_rng(0).random(50_000)}, output)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [output]
    assert output.read_text() == "earlier"
