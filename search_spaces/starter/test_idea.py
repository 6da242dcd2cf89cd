"""Run with pytest. Each function is tried on tiny models, for wrong shapes, NaN and the like."""

import idea
import pytest

import xstance


@pytest.mark.parametrize("function", [idea.sharp, idea.norm, idea.focus, idea.reviews])
def test_it_has_no_mistake(function):
    xstance.check(function)
