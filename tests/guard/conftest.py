import pytest

from harness_impl.guard import Guard


@pytest.fixture
def url(tmp_path):
    return f"sqlite:///{tmp_path}/keys.db"


@pytest.fixture
def guard(url):
    return Guard(url, transient=[ConnectionRefusedError])
