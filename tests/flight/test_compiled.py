import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.flight.compiled import arctan2, cos_sin

NUMBERS = st.floats(-1000, 1000).filter(lambda value: abs(value) > 1e-100)


@given(NUMBERS, NUMBERS)
def test_the_series_match_the_library(a, b):
    assert cos_sin(a) == pytest.approx((math.cos(a), math.sin(a)), abs=1e-10, rel=0)
    assert arctan2(a, b) == pytest.approx(math.atan2(a, b), abs=1e-10, rel=0)
