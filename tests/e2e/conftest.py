import pytest
from pipelines import Pipeline


@pytest.fixture
def pipeline(penstock, database, devnet):
    """A pipeline between a short simulated chain and an empty database."""
    return Pipeline(penstock, database, devnet("--blocks=30", "--transfers-per-block=10"))
