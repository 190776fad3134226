"""The API in the test's own process."""

from fastapi.testclient import TestClient

from qtnet_service.api.app import create_app
from qtnet_service.settings import Settings
from qtnet_service.store.models import add_model
from support.market import as_json
from support.processes import TOKEN


def api_client(engine):
    return TestClient(
        create_app(engine, Settings(token=TOKEN)), headers={"Authorization": f"Bearer {TOKEN}"}
    )


def store_model(engine, name, checkpoint):
    with engine.database.writing() as connection:
        add_model(connection, name, checkpoint, 0)


def create(http, name, strategy, instrument="IF", **more):
    body = {"name": name, "instrument": instrument, "strategy": strategy} | more
    reply = http.post("/v1/accounts", json=body)
    assert reply.status_code == 201, reply.text


def push(http, bars, size=2000):
    for first in range(0, len(bars), size):
        path = f"/v1/instruments/{bars.instrument.symbol}/bars"
        reply = http.post(path, json=as_json(bars[first : first + size]))
        assert reply.status_code == 200, reply.text
