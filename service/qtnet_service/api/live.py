"""The routes that show live trading."""

from fastapi import APIRouter, Request
from pydantic import BaseModel

from qtnet_service.routing.settings import Environment
from qtnet_service.routing.store.links import list_links

router = APIRouter(prefix="/v1")


class LiveAccount(BaseModel):
    environment: Environment


class Live(BaseModel):
    accounts: dict[str, LiveAccount]


@router.get("/live")
def live(request: Request) -> Live:
    """List the accounts that are routed to a broker."""
    with request.app.state.engine.database.reading() as connection:
        links = list_links(connection)
    return Live(accounts={x.account: LiveAccount(environment=x.environment) for x in links})
