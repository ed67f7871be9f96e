"""The pages in a real browser."""

import shutil

import numpy as np
import pytest
from passports import MATHS, SCRIPT, write_series

import ownrange as own
from ownrange import report
from ownrange.cli._app import run

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if program is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        chromium = driver.chromium.launch(executable_path=program, args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser):
    """Open a file. The test fails on any console message, dialog, error or further request."""
    page, events, opened = browser.new_page(), [], set()
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.on("dialog", lambda dialog: (events.append("a dialog"), dialog.dismiss()))
    page.on("request", lambda request: request.url in opened or events.append(request.url))

    def go(path):
        opened.add(path.as_uri())
        page.goto(path.as_uri())
        return page

    yield go
    page.close()
    assert events == []


@pytest.fixture(scope="module")
def make(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    file = write_series(folder / "readings.csv")

    def page(name, *options):
        command = ["report", file, "--prior", "te-male", "--exclude", "exclude", *options]
        assert run([*map(str, command), "-o", str(folder / name)]) == 0
        return folder / name

    return page


@pytest.fixture(scope="module")
def cohort(make):
    return make("report.html")


def listed(page):
    return page.locator("#subjects tbody a").all_text_contents()


def open_subject(page, name):
    page.get_by_role("link", name=name, exact=True).click()
    page.locator("#subject").wait_for()


def test_the_worklist_is_ranked_and_can_be_sorted_and_searched(visit, cohort):
    page = visit(cohort)
    assert listed(page)[:2] == [SCRIPT, MATHS]
    page.get_by_role("button", name="Tests").click()
    assert listed(page) == [SCRIPT, MATHS, "Zoë Quist", "007"]
    page.get_by_role("button", name="Tests").click()
    assert listed(page) == ["007", "Zoë Quist", MATHS, SCRIPT]
    page.get_by_role("button", name="Smallest p").click()
    assert listed(page)[:2] == [SCRIPT, MATHS]

    for typed, found in (("ZOE q", ["Zoë Quist"]), ("x^2$", [MATHS]), (".*", [])):
        page.get_by_role("searchbox").fill(typed)
        assert listed(page) == found
    page.get_by_role("searchbox").fill("")
    page.get_by_label("Flagged only").check()
    assert listed(page) == [SCRIPT, MATHS]


@pytest.mark.parametrize("name", [SCRIPT, MATHS])
def test_a_name_stays_text_in_the_page_and_the_chart(visit, cohort, make, name):
    page = visit(cohort)
    open_subject(page, name)
    assert page.locator("#subject h1").inner_text() == f"Subject {name}"
    assert f"Subject {name}" in page.locator(".chart text").all_text_contents()

    page = visit(make("dossier.html", "--subject-id", name))
    assert page.locator("h1").inner_text() == f"Dossier: {name}"
    assert f"Subject {name}" in page.locator("figure text").all_text_contents()
    assert page.locator("script").count() == 0


def test_the_chart_puts_each_mark_where_the_table_says(visit, cohort):
    page = visit(cohort)
    open_subject(page, SCRIPT)
    rows = [row.split("\t") for row in page.locator(".readings tbody tr").all_inner_texts()]
    assert rows[4][:3] == ["6", "2021-08-08", "haemolysed"]
    assert [row[-1] for row in rows[7:]] == ["Flagged high", "Masked", "Masked"]
    kinds = ("reading", "flagged", "masked", "excluded")
    assert [page.locator(f".chart .mark.{kind}").count() for kind in kinds] == [9, 1, 2, 1]

    # Only the flagged reading lies outside the shaded range.
    inside = page.locator(".chart .mark.reading").evaluate_all(
        """marks => marks.map(mark => {
            const { e, f } = mark.transform.baseVal[0].matrix;
            return document.querySelector(".chart .range").isPointInFill(new DOMPoint(e, f));
        })"""
    )
    assert inside == [True] * 6 + [False, True, True]

    page.get_by_role("link", name="Next subject").click()
    page.get_by_role("heading", name=f"Subject {MATHS}").wait_for()
    page.get_by_role("link", name="Worklist").click()
    page.locator("#subjects").wait_for()


def test_a_date_at_the_end_of_the_axis_is_not_cut_short(visit, cohort):
    page = visit(cohort)
    open_subject(page, SCRIPT)
    room = page.evaluate(
        """() => {
            const label = svg("text", { x: RIGHT, "text-anchor": "middle" }, ["2022-10-20"]);
            const { x, width } = document.querySelector(".chart").appendChild(label).getBBox();
            return WIDTH - x - width;
        }"""
    )
    assert room >= 0


def test_a_wide_dossier_fits_a_printed_page(visit, tmp_path):
    dates = np.datetime64("2021-03-01T08:30") + np.arange(4).astype("timedelta64[W]")
    result = own.screen([1.05, np.nan, 1.15, 14.25], times=dates, prior="te-male", side="both")
    marker = report.Marker(result, typed={2: "not enough urine to run the assay"})
    (tmp_path / "d.html").write_text(report.html_dossier(marker, 0), encoding="utf-8")
    page = visit(tmp_path / "d.html")
    page.set_viewport_size({"width": 680, "height": 1000})  # A4, less its margins
    page.emulate_media(media="print")
    assert page.evaluate("document.documentElement.scrollWidth") <= 680


def test_every_subject_of_awkward_markers_opens(visit, tmp_path):
    """Gaps, one reading, none at all, a slip, a series with no times, and more than one page."""
    values = own.simulate("te-male", 30, 4, seed=0)
    values[0], values[1, 1:], values[2, 2], values[3] = np.nan, np.nan, 250.0, 1.0
    days = np.array([0, 0, 3, np.nan])
    dates = np.datetime64("1969-12-30T08:00") + np.array([0, 1, 40, 9000], "timedelta64[h]")
    results = {
        "untimed": own.screen(values, prior="te-male"),
        "days": own.screen(values[:5], times=days, prior="te-male"),
        "dates": own.screen(values[:5], times=dates, prior="te-male"),
    }
    (tmp_path / "r.html").write_text(report.html_report(results), encoding="utf-8")
    page = visit(tmp_path / "r.html")
    first = listed(page)
    page.get_by_role("button", name="Next page").click()
    assert sorted(map(int, first + listed(page))) == list(range(30))
    drawn = page.evaluate(
        """() => entries.map(entry => {
            showSubject(entry);
            return [...document.querySelectorAll(".chart")].map(chart => chart.outerHTML);
        })"""
    )
    assert sorted(map(len, drawn)) == [1] * 25 + [3] * 5
    assert not [chart for each in drawn for chart in each if "NaN" in chart or "Infinity" in chart]
