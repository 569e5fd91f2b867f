"""The routes that programs may rely on."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Query, UploadFile
from pydantic import BaseModel, ConfigDict, Field

from varicap.captioning.presets import DEFAULT_COUNT, DIVERSITY, DIVERSITY_HELP
from varicap.errors import spelling_options
from varicap.server.guard import MAX_UPLOAD_BYTES
from varicap.server.worker import MOST_WAITING, Worker

MOST_CAPTIONS = 50
Share = Annotated[float, Field(ge=0, le=1)]


class CaptionOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    n: int = Field(DEFAULT_COUNT, ge=1, le=MOST_CAPTIONS, description="The number of captions.")
    diversity: Share | Literal["human"] = Field(DIVERSITY, description=DIVERSITY_HELP)
    seed: int = Field(0, ge=0, description="The same seed gives a photo the same captions.")
    style: Literal["sentence", "plain"] | None = None
    prefix: str | None = Field(None, max_length=500, description="How each caption starts.")
    max_tokens: int | None = Field(None, ge=2, le=512, description="The longest caption.")


class CaptionSet(BaseModel):
    captions: list[str] = Field(description="The best first.")
    scores: list[float] = Field(description="Each one's estimate, on CIDEr's scale.")
    truth: list[float] | None = Field(
        None, description="Each one's chance of saying nothing false, if a judge ran."
    )
    doubts: list[list[str]] | None = Field(
        None, description="The words of each that the judge can't find in the photo."
    )


def as_parameter(name: str, value: str) -> str | None:
    if name not in CaptionOptions.model_fields:
        return None
    return f"{name}={value}" if value else f"the parameter {name}"


def api_routes(worker: Worker) -> APIRouter:
    router = APIRouter(prefix="/api")
    loading = {"description": "The model is loading, or could not be loaded."}

    @router.get("/health", responses={503: loading})
    async def health() -> dict[str, str]:
        """Answers 200 once the model is ready."""
        worker.check_ready()
        return {"status": "ready"}

    @router.post(
        "/captions",
        response_model_exclude_none=True,
        responses={
            400: {"description": "The file is no photo, or an option doesn't suit the model."},
            413: {"description": f"The upload is over {MAX_UPLOAD_BYTES >> 20} MiB."},
            429: {"description": f"{MOST_WAITING} requests are waiting already."},
            503: loading,
        },
    )
    async def captions(
        photo: UploadFile, options: Annotated[CaptionOptions, Query()]
    ) -> CaptionSet:
        """The captions that `varicap caption` gives the photo with the same options."""
        keywords = options.model_dump()
        with spelling_options(as_parameter):
            work = worker.submit(lambda model: model.caption(photo.file, scores=True, **keywords))
        (result,) = await asyncio.wrap_future(work)
        return CaptionSet.model_validate(result)

    return router
