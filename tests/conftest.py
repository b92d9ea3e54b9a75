"""One browser and one JupyterLab serve all the tests that need them."""

import pytest
from lab import chromium, jupyterlab


@pytest.fixture(scope="session")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def _server(browser, tmp_path_factory):
    with jupyterlab(browser, tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture
def lab(_server):
    """An empty notebook. The test fails on a page error, or on a request that leaves this machine."""
    _server.open("scratch.ipynb")
    _server.clear()
    yield _server
    assert _server.problems() == []
