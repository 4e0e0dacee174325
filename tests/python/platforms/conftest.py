"""`tools/dev test --platform NAME` runs these, on that platform's release build."""

import os

import pytest

from devtools.platforms import PLATFORMS


@pytest.fixture(scope="session")
def platform():
    if "ONNXQUANT_PLATFORM" not in os.environ:
        pytest.skip("only for `tools/dev test --platform`")
    return PLATFORMS[os.environ["ONNXQUANT_PLATFORM"]]
