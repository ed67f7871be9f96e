"""Each notebook runs from top to bottom in a kernel of its own, and shows what its text says."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[1] / "notebooks"
CLAIMS = {
    "cocaine_bootstrap": "(median.low, median.high) == (23.9, 85.8)",
    "cross_validation": (
        "(r := table.query('alpha == 0.01').set_index('method')['rate'] / 0.01)['z-score'] > 2"
        " and 0.5 < r['bayes'] < 1.5 and r['universal-cv'] < 0.5"
    ),
    "hdl_database": "0.5 < result.flagged.mean() / 0.001 < 1.6 and path.stat().st_size > 1e5",
    "markers": "panel['glucose'].auc < combined.curve.auc < combined.apparent.auc",
    "te_paper": (
        "(abs(table_1['computed'] - table_1['printed']) < 0.1).all()"
        " and flags.to_numpy().tolist() == [[0, 0, 0], [0, 2, 0], [1, 1, 0]]"
    ),
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.py")), ids=lambda path: path.stem)
def test_notebook(path, tmp_path, tmp_path_factory, monkeypatch):
    jupytext, nbclient, nbformat = map(pytest.importorskip, ("jupytext", "nbclient", "nbformat"))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    # The notebooks share their compiled kernels.
    cache = tmp_path_factory.getbasetemp() / "compiled"
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(cache))
    monkeypatch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    monkeypatch.setenv("TMPDIR", str(tmp_path))

    notebook = jupytext.read(path)
    notebook.cells.append(nbformat.v4.new_code_cell(f"assert {CLAIMS[path.stem]}"))
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", {}) for output in outputs)
