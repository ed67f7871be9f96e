import pytest

from ownrange.tables import Columns, Dialect, load_readings


@pytest.fixture
def load(tmp_path):
    """Read texts as files of readings: `load(text, time="day")` gives each marker's rows."""

    def read(*texts, gaps_matter=False, only=None, dialect=None, **columns):
        paths = []
        for number, text in enumerate(texts):
            paths.append(tmp_path / f"data{number}.csv" if isinstance(text, str) else text)
            if isinstance(text, str):
                paths[-1].write_text(text, encoding="utf-8")
        options = {"only": only, "gaps_matter": gaps_matter}
        return load_readings(paths, Columns(**columns), Dialect(**dialect or {}), **options)[0]

    return read
