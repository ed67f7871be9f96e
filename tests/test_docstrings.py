"""The API reference has every public name, and every example in a docstring holds."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import ownrange as own

ROOT = Path(__file__).resolve().parents[1]


def in_the_reference():
    found = []
    for page in sorted((ROOT / "docs/api").glob("*.md")):
        for name in re.findall(r"^::: (.+)", page.read_text(encoding="utf-8"), re.MULTILINE):
            entry = pkgutil.resolve_name(name)
            whole = inspect.ismodule(entry)
            found += [getattr(entry, member) for member in entry.__all__] if whole else [entry]
    return [inspect.unwrap(entry) for entry in found]


def with_examples():
    files = sorted((ROOT / "src").rglob("*.py"))
    return [
        ".".join(file.relative_to(ROOT / "src").with_suffix("").parts)
        for file in files
        if ">>> " in file.read_text(encoding="utf-8")
    ]


REFERENCE = in_the_reference()


def test_the_reference_has_every_public_name():
    public = [inspect.unwrap(getattr(own, name)) for name in own.__all__]
    assert [x for x in public if not inspect.ismodule(x) and x not in REFERENCE] == []


@pytest.mark.parametrize("function", list(filter(inspect.isfunction, REFERENCE)))
def test_a_function_gives_its_arguments_its_result_and_an_example(function):
    text, signature = inspect.getdoc(function), inspect.signature(function)
    # One entry may serve several arguments, by naming the others in backticks.
    assert [x for x in signature.parameters if f"{x}: " not in text and f"`{x}`" not in text] == []
    assert "Returns:" in text or signature.return_annotation is None
    assert ">>> " in text


@pytest.mark.parametrize("name", with_examples())
def test_the_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, tried = doctest.testmod(import_module(name), extraglobs={"own": own, "np": np})
    plt.close("all")
    assert tried and not failed
