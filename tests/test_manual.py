"""Every example in the README and under docs/ runs, and prints and draws what its page shows."""

import manual
import matplotlib.pyplot as plt
import pytest
import typer.main

from ownrange.cli._app import build


def every_page(wanted):
    pages = [page for page in manual.PAGES if any(map(wanted, manual.blocks(page)))]
    names = [str(page.relative_to(manual.ROOT)) for page in pages]
    return pytest.mark.parametrize("page", pages, ids=names)


@every_page(lambda block: block.kind in ("python", "sh") and not block.not_run)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for block, printed in manual.follow(page):
        if block.title == "Output":
            found = manual.counterparts(block.text, printed)
            for shown, line in zip(block.text.splitlines(), found, strict=True):
                assert line is not None and manual.agree(shown, line), f"{shown}\n\n{printed}"
    plt.close("all")
    if page.parent.name == "tutorials":
        assert all((tmp_path / picture.name).exists() for picture in manual.pictures(page))


@every_page(lambda block: block.not_run)
def test_examples_that_cannot_run_here_still_parse(page):
    known = typer.main.get_command(build()).commands
    for block in manual.blocks(page):
        if block.kind == "python":
            compile(block.text, page.name, "exec")
        elif block.kind == "sh":
            for command in manual.commands(block.text):
                if isinstance(command, list):
                    known[command[0]].make_context(command[0], command[1:])


def test_no_block_escapes_for_want_of_a_kind():
    kinds = {"python", "sh", "text", "toml"}
    assert [p.name for p in manual.PAGES if {b.kind for b in manual.blocks(p)} - kinds] == []


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("sim-041   1,210 flags, p 3e-09", True),
        ("sim-042 1,200 flags, p 1e-09", False),
        ("sim-041 1,500 flags, p 1e-09", False),
        ("sim-041 1,200 flags, p 1e-06", False),
    ],
)
def test_output_may_differ_in_its_last_digits_only(printed, same):
    shown = "sim-041 1,200 flags, p 1e-09"
    (line,) = manual.counterparts(shown, f"Earlier\n{printed}\nLater")
    assert (line is not None and manual.agree(shown, line)) == same
