"""Time and peak memory of `ownrange report`, on simulated athletes.

python benchmarks/report.py ROWS...    FORMAT=parquet reads a folder of Parquet, not a CSV file
"""

import timing  # isort: skip

import os
import sys
import tempfile
from pathlib import Path

from files import make_file, measure


def size(folder, counts):
    source, page = folder / f"in.{os.environ.get('FORMAT', 'csv')}", folder / "report.html"
    print(f"{timing.machine()}\nrows         wall s   CPU s   peak GB   page MB")
    for rows in counts:
        make_file(source, rows)
        command = ("-m", "ownrange", "report", source, "--prior", "te-male", "-o", page)
        wall, cpu, peak = measure(*command)
        print(f"{rows:<12,}{wall:7.1f}{cpu:8.1f}{peak:10.2f}{page.stat().st_size / 1e6:10.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        size(Path(name), map(int, sys.argv[1:] or ["2000000"]))
