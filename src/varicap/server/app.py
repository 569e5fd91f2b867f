"""The application: its routes, its files, and how mistakes are answered."""

from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles

from varicap.errors import VaricapError
from varicap.progress import printable
from varicap.server.album import Album, ConflictError
from varicap.server.api import api_routes
from varicap.server.guard import Guard
from varicap.server.page_routes import page_routes
from varicap.server.worker import Worker
from varicap.version import __version__


def build_app(worker: Worker, album: Album | None, model_name: str, token: str | None) -> FastAPI:
    # FastAPI's own pages of documentation load scripts from the network.
    app = FastAPI(title="varicap", version=__version__, docs_url=None, redoc_url=None)
    app.include_router(api_routes(worker))
    app.include_router(page_routes(worker, album, model_name))
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "page", html=True))
    app.add_middleware(Guard, token=token)

    @app.exception_handler(VaricapError)
    def mistake(_: Request, error: VaricapError) -> JSONResponse:
        return JSONResponse({"detail": printable(str(error))}, 400)

    @app.exception_handler(RequestValidationError)
    def bad_option(_: Request, error: RequestValidationError) -> JSONResponse:
        causes = (f"{'/'.join(map(str, e['loc'][1:2]))}: {e['msg']}." for e in error.errors()[:5])
        return JSONResponse({"detail": printable(" ".join(causes))}, 422)

    @app.exception_handler(ConflictError)
    def conflict(_: Request, error: ConflictError) -> JSONResponse:
        cause = "The captions have been changed elsewhere."
        return JSONResponse({"detail": cause, "current": error.current}, 409)

    return app
