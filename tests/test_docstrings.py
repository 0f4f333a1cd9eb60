"""Every public layer, op, model and search has an example in its docstring, and they all run."""

import doctest
import importlib
import pkgutil

import keras
import numpy as np
import pytest

import keras_attnmem
from keras_attnmem import data, layers, models, ops, plots, search, text

PACKAGES = (layers, ops, models, search)
GLOBALS = {"keras": keras, "np": np, "ops": keras.ops, "keras_attnmem": keras_attnmem}


def modules(package):
    yield package
    for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        yield importlib.import_module(found.name)


DOCTESTS = {
    test.name: test
    for package in (*PACKAGES, data, plots, text)
    for module in modules(package)
    for test in doctest.DocTestFinder().find(module, globs=GLOBALS)
    if test.examples
}
PUBLIC = {name: getattr(package, name) for package in PACKAGES[1:] for name in package.__all__}
PUBLIC |= {name: layer for name, layer in vars(layers).items() if isinstance(layer, type)}
del PUBLIC["Hypotheses"]  # The examples of the searches show it.


@pytest.mark.parametrize("name", DOCTESTS)
def test_example_gives_the_output_that_it_shows(name):
    report = []
    result = doctest.DocTestRunner(verbose=False).run(DOCTESTS[name], out=report.append)
    assert not result.failed, "".join(report)


@pytest.mark.parametrize("name", PUBLIC)
def test_public_name_has_an_example_that_ends_in_an_output(name):
    # `product` is defined in backend/, and has its example in the docstring of `ops`.
    owner = ops.__name__ if name == "product" else f"{PUBLIC[name].__module__}.{name}"
    assert owner in DOCTESTS, f"The docstring of `{name}` has no example."
    examples = DOCTESTS[owner].examples
    assert any(name in example.source for example in examples)
    assert examples[-1].want
