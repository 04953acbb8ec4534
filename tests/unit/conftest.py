import numpy as np
import pytest
from support.histories import noisy


@pytest.fixture
def times():
    """Forty quiet nights of eight cases, each with a kernel and its stock."""
    return noisy(np.random.default_rng(1), 40, slow_fraction=0)
