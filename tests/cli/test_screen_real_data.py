import numpy as np

HAND_WRITTEN = """format = 1
family = "lognormal"
set_point = [
  {weight = 0.5, log_mean = 4.02, log_sd = 0.244},
  {weight = 0.5, log_mean = 3.79, log_sd = 0.244},
]
within = {geometric_mean = 0.129, geometric_sd = 1.38}
"""


def test_the_papers_model_flags_real_hdl_more_often_than_alpha(cli, shared, tmp_path):
    prior, results = tmp_path / "hdl.toml", tmp_path / "results.csv"
    prior.write_text(HAND_WRITTEN)
    columns = ("--subject", "subject", "--time", "day", "--value", "hdl")
    done = cli("screen", shared / "data/hdl.csv", *columns, "--prior", prior, "-o", results)
    assert done.status == 0
    assert "expected by chance" in done.err
    p_value = np.genfromtxt(results, delimiter=",", names=True, usecols="p_value")["p_value"]
    assert len(p_value) == 161_259
    assert 2 < np.mean(p_value < 0.001) / 0.001 < 5
