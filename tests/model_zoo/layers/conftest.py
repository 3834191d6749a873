from unittest import mock

import pytest

from striate.model_zoo.layers import pixelwise


@pytest.fixture(autouse=True, scope="module")
def small_chunks():
    """Make the tests' small feature maps take the chunked code path of large ones."""
    with mock.patch.dict(pixelwise.CHUNK_ELEMENTS, cpu=20):
        yield
