"""Made-up T/E series for the tests of the charts and the report."""

import csv
import json
import re

import numpy as np

SCRIPT, MATHS = "<script>alert(1)</script>", "$x^2$"
# A lasting step is flagged once and then masked. The fourth reading is excluded.
SERIES = {
    SCRIPT: ["1.0", "1.2", "0.9", "1.3", "haemolysed", "1.1", "1.0", "4.1", "3.9", "4.2"],
    MATHS: ["1.1", "1.3", "1.2", "1.4", "1.1", "1.2", "3.0", "-1"],
    "Zoë Quist": ["2.1", "2.4", "1.9", "2.2"],
    "007": ["0.8", "0.9"],
}


def write_series(path, series=SERIES):
    """One reading every 40 days from 1 March 2021, one subject after the other."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["athlete", "date", "T/E", "exclude"])
        for subject, values in series.items():
            for i, value in enumerate(values):
                day = np.datetime64("2021-03-01") + 40 * i
                writer.writerow([subject, day, value, "yes" if i == 3 else "no"])
    return path


def entries(html):
    """The subjects of a report, as its script gets them."""
    return json.loads(re.search(r'id="entries">(.*?)</script>', html, re.DOTALL)[1])


def text(html):
    """A page's words, without what its script would add."""
    body = html.partition("<body>")[2].partition("<script")[0]
    return " ".join(re.sub(r"<[^>]*>", "", body).split())
