"""The routes that programs may rely on."""

import asyncio
from collections import Counter
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import FormData, QueryParams

from varicap.core.errors import spelling_options
from varicap.pipeline.presets import DEFAULT_COUNT, DIVERSITY, DIVERSITY_HELP
from varicap.server.guard import MAX_UPLOAD_BYTES
from varicap.server.worker import MOST_WAITING, Worker
from varicap.text.style import Style

MOST_CAPTIONS = 50
Share = Annotated[float, Field(ge=0, le=1)]


class CaptionOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    n: int = Field(DEFAULT_COUNT, ge=1, le=MOST_CAPTIONS, description="The number of captions.")
    diversity: Share | Literal["human"] = Field(DIVERSITY, description=DIVERSITY_HELP)
    seed: int = Field(0, ge=0, description="The same seed gives a photo the same captions.")
    style: Style | None = None
    prefix: str | None = Field(None, max_length=500, description="How each caption starts.")
    max_tokens: int | None = Field(None, ge=2, le=512, description="The longest caption.")


class CaptionSet(BaseModel):
    captions: list[str] = Field(description="The best first. None, if none is likely to be true.")
    scores: list[float] = Field([], description="Each one's estimate, on CIDEr's scale.")
    truth: list[float] | None = Field(
        None, description="Each one's chance of saying nothing false, if a judge ran."
    )
    doubts: list[list[str]] | None = Field(
        None, description="The words of each that the judge can't find in the photo."
    )


class Refusal(BaseModel):
    detail: str = Field(description="The cause, and what to do about it.")


def as_parameter(name: str, value: str) -> str | None:
    if name not in CaptionOptions.model_fields:
        return None
    return f"{name}={value}" if value else f"the parameter {name}"


def api_routes(worker: Worker) -> APIRouter:
    router = APIRouter(prefix="/api")
    loading = {503: "The model is loading, or could not be loaded."}
    refusals = {
        400: "The file is no photo, or an option doesn't suit the model.",
        413: f"The upload is over {MAX_UPLOAD_BYTES >> 20} MiB.",
        422: "The photo is missing, or an option is unknown or out of its range.",
        429: f"{MOST_WAITING} requests are waiting already.",
        502: "The server that runs the model or the judge has failed.",
    }

    @router.head("/health", include_in_schema=False)
    @router.get("/health", responses=_described(loading))
    async def health() -> dict[str, str]:
        """Answers 200 once the model is ready."""
        worker.check_ready()
        return {"status": "ready"}

    @router.post(
        "/captions", response_model_exclude_none=True, responses=_described(refusals | loading)
    )
    async def captions(
        request: Request, photo: UploadFile, options: Annotated[CaptionOptions, Query()]
    ) -> CaptionSet:
        """The captions that `varicap caption` gives the photo. Options may be form fields too."""
        # `options` is there to describe the query in /openapi.json.
        keywords = _with_form(request.query_params, await request.form()).model_dump()
        with spelling_options(as_parameter):
            work = worker.submit(lambda model: model.caption(photo.file, scores=True, **keywords))
        (result,) = await asyncio.wrap_future(work)
        return CaptionSet.model_validate(result)

    return router


def _with_form(query: QueryParams, form: FormData) -> CaptionOptions:
    given = Counter(name for name, _ in (*query.multi_items(), *form.multi_items()))
    if twice := [name for name, times in given.items() if times > 1]:
        raise RequestValidationError([{"loc": ("body", twice[0]), "msg": "It is given twice"}])
    try:
        return CaptionOptions.model_validate({**query} | {k: form[k] for k in form if k != "photo"})
    except ValidationError as error:
        errors = [each | {"loc": ("body", *each["loc"])} for each in error.errors()]
        raise RequestValidationError(errors) from None


def _described(causes: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"description": cause, "model": Refusal} for status, cause in causes.items()}
