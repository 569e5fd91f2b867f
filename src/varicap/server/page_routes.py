"""The routes that the page uses. They are no part of the public surface."""

import asyncio
import json
import secrets
from collections.abc import Sequence
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Response, UploadFile
from pydantic import BaseModel, Field

from varicap.captions.readers.records import MAX_CAPTION_CHARACTERS, MAX_CAPTIONS_PER_IMAGE
from varicap.core.files import jpeg_address
from varicap.core.progress import printable
from varicap.photos.decoding import Photo, thumbnail
from varicap.pipeline.presets import DEFAULT_COUNT, DIVERSITY
from varicap.scoring.metrics.content import content_words
from varicap.server.api import MOST_CAPTIONS, Share
from varicap.server.background import Background
from varicap.server.pools import PhotoPool
from varicap.server.review_folder import Entry, ReviewFolder
from varicap.server.worker import Worker
from varicap.text.language import looks_english
from varicap.text.tokenizer import AUTO, tokenize

_POOLS_KEPT = 32
_SIDES = {"small": 320, "large": 1280}
Seed = Annotated[int, Query(ge=0)]
Texts = Annotated[
    list[Annotated[str, Field(max_length=MAX_CAPTION_CHARACTERS)]],
    Field(max_length=MAX_CAPTIONS_PER_IMAGE),
]


class Setting(BaseModel):
    n: int = Field(DEFAULT_COUNT, ge=1, le=MOST_CAPTIONS)
    diversity: Share = DIVERSITY


class Choice(Setting):
    kept: Texts = []
    refused: Texts = []


class Captions(BaseModel):
    captions: Texts


class Edit(Captions):
    version: str


def new_words(captions: Sequence[str]) -> list[list[str]]:
    """The content words that each caption is the first to name."""
    named: set[str] = set()
    added: list[list[str]] = []
    english = looks_english(captions)
    for caption in captions:
        added.append([])
        for word in tokenize(caption, AUTO):
            if stems := content_words([word], english=english) - named:
                added[-1].append(word)
                named |= stems
    return added


def _name(photo: UploadFile) -> str:
    return printable(photo.filename or "that was sent")


def page_routes(
    worker: Worker, review: ReviewFolder | None, background: Background | None, model_name: str
) -> APIRouter:
    router = APIRouter(prefix="/page", include_in_schema=False)
    pools: dict[str, PhotoPool] = {}

    async def keep_pool(photo: Photo, name: str, seed: int) -> dict[str, object]:
        work = worker.submit(lambda model: PhotoPool.draw(name, photo, None, seed, model))
        drawn = pools[key := secrets.token_hex(8)] = await asyncio.wrap_future(work)
        for old in list(pools)[:-_POOLS_KEPT]:
            del pools[old]
        captions = drawn.choose(len(drawn.pool.candidates), 0)
        return {"id": key, "captions": captions, "verdicts": drawn.verdicts}

    @router.get("/status")
    def status(since: int = 0) -> dict[str, object]:
        finished = background.finished[:] if background else []
        return {
            "model": printable(model_name),
            "judge": worker.judge,
            "state": worker.state,
            "detail": printable(worker.detail),
            "folder": review and printable(review.folder.name),
            "progress": background and background.progress,
            "finished": len(finished),
            "changed": review.entries(finished[since:][-200:]) if review else [],
        }

    @router.post("/pictures")
    def picture_of_upload(photo: UploadFile) -> str:
        """Return a picture of the upload, since browsers can't show every kind of photo."""
        return jpeg_address(thumbnail(photo.file, _SIDES["large"], _name(photo)))

    @router.post("/pools")
    async def pool_of_upload(photo: UploadFile, seed: Seed = 0) -> dict[str, object]:
        return await keep_pool(photo.file, _name(photo), seed)

    @router.post("/pools/{key}")
    def choose(key: str, choice: Choice) -> dict[str, object]:
        if (drawn := pools.get(key)) is None:
            raise HTTPException(410, "The server no longer has this pool.")
        chosen = drawn.choose(choice.n, choice.diversity, choice.kept, choice.refused)
        return {"captions": chosen, "adds": new_words([*choice.kept, *chosen])}

    @router.post("/adds")
    def adds(given: Captions) -> list[list[str]]:
        return new_words(given.captions)

    if review is None or background is None:
        return router

    @router.get("/photos")
    def photos() -> Response:
        return Response(json.dumps(review.entries(review.scan())), media_type="application/json")

    @router.get("/photos/{key}")
    def entry(key: str) -> Entry:
        return review.entry(key)

    @router.put("/photos/{key}")
    def save(key: str, edit: Edit) -> Entry:
        return review.save(key, edit.captions, edit.version)

    @router.get("/photos/{key}/{size}.jpg")
    def picture(key: str, size: Literal["small", "large"]) -> Response:
        jpeg = review.thumbnail(key, _SIDES[size])
        return Response(
            jpeg, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=60"}
        )

    @router.post("/photos/{key}/pool")
    async def pool_of_photo(key: str, seed: Seed = 0) -> dict[str, object]:
        return await keep_pool(path := review.photo(key), printable(path.name), seed)

    @router.post("/captioning")
    def start(setting: Setting) -> None:
        background.start(setting.n, setting.diversity)

    @router.delete("/captioning")
    def stop() -> None:
        background.stop()

    return router
