import os
import uuid

import pytest

POSTGRES = os.environ.get("HARNESSCHECK_TEST_POSTGRES")


@pytest.fixture
def sqlite(tmp_path):
    return f"sqlite:///{tmp_path}/keys.db"


@pytest.fixture
def postgres():
    """A schema of its own, so that tests can run side by side."""
    if not POSTGRES:
        pytest.skip("no PostgreSQL: set HARNESSCHECK_TEST_POSTGRES; scripts/postgres.sh starts one")
    import psycopg

    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(POSTGRES, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        yield f"{POSTGRES}?options=-csearch_path%3D{schema}&application_name={schema}"
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    return request.getfixturevalue(request.param)
