"""Options and settings for every test. A plugin, since pytest reads it before any conftest."""

import matplotlib
import pytest

# Here, since the browser's fixtures are a plugin too, and import helpers before any conftest.
pytest.register_assert_rewrite("helpers")
# On a desktop, each example in a docstring would otherwise open a window.
matplotlib.use("agg")


def pytest_addoption(parser):
    parser.addoption("--shared", help="folder that holds nist/, reference/ and data/")
