"""Put the routes, the token, the errors and the page together."""

import secrets
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST

from qtnet.errors import QTNetError
from qtnet_service.api import live
from qtnet_service.api.routes import router
from qtnet_service.engine.work import Engine
from qtnet_service.errors import ConflictError, NotFoundError, UnavailableError
from qtnet_service.health import check_ready, prometheus_text
from qtnet_service.settings import Settings
from qtnet_service.tokens import service_token

DASHBOARD = Path(__file__).parent.parent / "dashboard"
_CODES = {NotFoundError: 404, ConflictError: 409, UnavailableError: 503}
_Credentials = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]


def create_app(engine: Engine, settings: Settings, lifespan: Any = None) -> FastAPI:
    token = service_token(settings)
    app = FastAPI(title="QTNet", lifespan=lifespan)
    app.state.engine = engine

    async def authorise(given: _Credentials) -> None:
        if not secrets.compare_digest(given.credentials.encode(), token.encode()):
            raise HTTPException(401, "wrong token")

    app.include_router(router, dependencies=[Depends(authorise)])
    app.include_router(live.router, dependencies=[Depends(authorise)])
    app.mount("/static", StaticFiles(directory=DASHBOARD))

    @app.exception_handler(QTNetError)
    async def refuse(_: Request, error: QTNetError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, _CODES.get(type(error), 422))

    @app.exception_handler(RequestValidationError)
    async def refuse_shape(_: Request, error: RequestValidationError) -> JSONResponse:
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5])
        return JSONResponse({"detail": "; ".join(problems)}, 422)

    @app.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(DASHBOARD / "index.html")

    @app.get("/plotly.js", include_in_schema=False)
    def plotly() -> FileResponse:
        spec = find_spec("plotly")
        assert spec and spec.origin
        return FileResponse(Path(spec.origin).parent / "package_data" / "plotly.min.js")

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/readyz")
    def readiness() -> dict[str, str]:
        check_ready(engine)
        return {"status": "ok"}

    @app.get("/metrics", dependencies=[Depends(authorise)])
    def prometheus() -> Response:
        return Response(prometheus_text(engine), media_type=CONTENT_TYPE_LATEST)

    return app
