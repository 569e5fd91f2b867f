"""The application: its routes, its files, and how mistakes are answered."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from varicap.core.errors import ServerError, VaricapError
from varicap.core.progress import printable
from varicap.server.api import api_routes
from varicap.server.background import Background
from varicap.server.guard import Guard
from varicap.server.page_routes import page_routes
from varicap.server.review_folder import ConflictError, ReviewFolder
from varicap.server.worker import Worker
from varicap.version import __version__


def build_app(
    worker: Worker, review: ReviewFolder | None, model_name: str, token: str | None
) -> FastAPI:
    background = Background(review, worker) if review else None

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        try:
            yield
        finally:
            if background:
                background.close()

    # FastAPI's own pages of documentation load scripts from the network.
    app = FastAPI(
        title="varicap", version=__version__, docs_url=None, redoc_url=None, lifespan=lifespan
    )
    app.include_router(api_routes(worker))
    app.include_router(page_routes(worker, review, background, model_name))
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
    app.add_middleware(Guard, token=token)

    @app.exception_handler(VaricapError)
    def mistake(_: Request, error: VaricapError) -> JSONResponse:
        status = 502 if isinstance(error, ServerError) else 400
        return JSONResponse({"detail": printable(str(error))}, status)

    @app.exception_handler(RequestValidationError)
    def bad_option(_: Request, error: RequestValidationError) -> JSONResponse:
        causes = (f"{'/'.join(map(str, e['loc'][1:2]))}: {e['msg']}." for e in error.errors()[:5])
        return JSONResponse({"detail": printable(" ".join(causes))}, 422)

    @app.exception_handler(ConflictError)
    def conflict(_: Request, error: ConflictError) -> JSONResponse:
        cause = "The photo or its captions have been changed elsewhere."
        return JSONResponse({"detail": cause, "current": error.current}, 409)

    return app
