"""Every parameter of a public function or class is annotated and documented."""

import inspect

import pytest

import striate
from striate.model_zoo import layers

PUBLIC_OBJECTS = {name: getattr(module, name) for module in (striate, layers) for name in module.__all__}


@pytest.mark.parametrize("name", sorted(PUBLIC_OBJECTS.keys() - {"StriateError", "Results"}))
def test_public_parameters_are_annotated_and_documented(name):
    for parameter in inspect.signature(PUBLIC_OBJECTS[name]).parameters.values():
        assert parameter.annotation is not inspect.Parameter.empty
        assert f"{parameter.name}: " in PUBLIC_OBJECTS[name].__doc__
