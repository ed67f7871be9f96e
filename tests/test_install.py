"""The wheel, built from a git URL, works away from the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_a_wheel_from_a_git_url(tmp_path):
    def run(*command, **environment):
        options = {"cwd": tmp_path, "env": os.environ | environment, "text": True}
        return subprocess.check_output([sys.executable, *command], **options)

    run("-m", "pip", "wheel", "-q", "--no-deps", f"git+{ROOT.as_uri()}")
    run("-m", "pip", "install", "-q", "--no-deps", "--target", "site", *tmp_path.glob("*.whl"))
    site = {"PYTHONPATH": str(tmp_path / "site"), "XDG_CACHE_HOME": str(tmp_path)}
    code = "import ownrange as own; print(own.__file__, own.load_prior('te-male').within)"
    assert run("-c", code, **site).split() == [str(tmp_path / "site/ownrange/__init__.py"), "0.176"]
    simulated = run("site/bin/ownrange", "simulate", "--prior", "te-male", **site)
    assert len(simulated.splitlines()) > 100
