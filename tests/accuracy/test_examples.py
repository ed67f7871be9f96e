"""Every public function documents its arguments and its result, and its example holds."""

import doctest
import inspect

import pytest

from ownrange import accuracy, resampling

PUBLIC = [getattr(package, name) for package in (accuracy, resampling) for name in package.__all__]


@pytest.mark.parametrize("function", list(filter(inspect.isfunction, PUBLIC)))
def test_the_docstring(function):
    text = inspect.getdoc(function)
    assert "Returns:" in text
    assert all(f"{name}: " in text for name in inspect.signature(function).parameters)
    example = doctest.DocTestParser().get_doctest(text, {}, function.__name__, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed
