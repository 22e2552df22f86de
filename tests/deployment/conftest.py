from itertools import count

import pytest

from tests.deployment.stock import create_roles, fill
from tests.shop import Shop

_numbers = count()


@pytest.fixture(scope="session")
def roles(cluster):
    with cluster.connect() as admin:
        create_roles(admin)


@pytest.fixture
def stocked(roles, shop):
    fill(shop)
    return shop


@pytest.fixture
def empty_database(cluster, roles):
    """Makes a database with nothing installed, and gives a Shop on it."""
    opened = []

    def create(options=""):
        name = f"empty_{next(_numbers)}"
        with cluster.connect() as admin:
            admin.execute(f"create database {name} template template0 {options}")
        opened.append((name, cluster.connect(name)))
        return Shop(opened[-1][1])

    yield create
    with cluster.connect() as admin:
        for name, connection in opened:
            connection.close()
            admin.execute(f"drop database {name} with (force)")
