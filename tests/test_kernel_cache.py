import os
from importlib import import_module
from pathlib import Path

import jax
import numpy as np
import pytest

from ownrange import kernel_cache


@pytest.fixture
def identity():
    return kernel_cache._identity.__wrapped__


def test_another_processor_has_other_kernels(identity, monkeypatch):
    before = identity()
    features = import_module("numpy._core._multiarray_umath").__cpu_features__
    assert identity() == before
    monkeypatch.setitem(features, "AVX512F", not features.get("AVX512F"))
    assert identity() != before


def test_a_change_in_any_source_file_has_other_kernels(identity, monkeypatch, tmp_path):
    monkeypatch.setattr(kernel_cache, "__file__", str(tmp_path / "kernel_cache.py"))
    model = tmp_path / "models" / "family" / "density.py"
    model.parent.mkdir(parents=True)
    model.write_text("SCALE = 1")
    before = identity()
    model.write_text("SCALE = 2")
    assert identity() != before


def test_the_kernels_unused_for_longest_make_room(monkeypatch, tmp_path):
    monkeypatch.setattr(kernel_cache, "folder", tmp_path)
    monkeypatch.setattr(kernel_cache, "MOST_BYTES", 2_500_000)
    old = [tmp_path / (digit * 64) for digit in "0123"]
    for used, path in zip((4, 1, 3, 2), old, strict=True):
        path.write_bytes(bytes(1_000_000))
        os.utime(path, (used, used))
    (tmp_path / "notes.txt").write_text("no kernel")
    arguments = (np.ones(3, np.float32),)
    doubled = kernel_cache.stored(jax.jit(lambda x: 2 * x), str(tmp_path), arguments)
    assert doubled(*arguments).tolist() == [2, 2, 2]
    assert list(map(Path.exists, old)) == [True, False, True, False]
    assert len(list(tmp_path.iterdir())) == 4
