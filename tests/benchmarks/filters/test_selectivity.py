"""The phase offset of a pair of filters."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from striate.benchmarks.filters.selectivity import compute_phase_offsets
from tests.support.models import make_gabor


@given(st.floats(0, 180), st.floats(0, 180))
def test_phase_offset_of_a_gabor_pair_is_recovered(angle, offset):
    first = make_gabor(angle, 0.25, 20)[None]
    second = make_gabor(angle, 0.25, 20 + offset)[None]
    assert compute_phase_offsets(first, second)[0] == pytest.approx(min(offset, 180 - offset), abs=2)
