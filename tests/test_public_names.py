"""What a type checker sees of `ownrange` is what a running program gets."""

import ast
import inspect
from importlib import import_module

import pytest

import ownrange as own


def test_every_name_is_listed_typed_and_loaded_alike():
    (block,) = (node for node in ast.parse(inspect.getsource(own)).body if type(node) is ast.If)
    typed = {alias.name: line.module for line in block.body for alias in line.names}
    lazy = [*own._PACKAGES, *(name for names in own._HOMES.values() for name in names)]
    assert sorted(typed) == sorted(own.__all__) == sorted(lazy) == dir(own)
    for name, module in typed.items():
        assert getattr(own, name) is getattr(import_module(module), name)
    with pytest.raises(AttributeError, match="scren"):
        own.scren  # noqa: B018
