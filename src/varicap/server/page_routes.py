"""The routes that the page uses. They are no part of the public surface."""

import asyncio
import hashlib
import json
import secrets
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Form, HTTPException, Response, UploadFile
from pydantic import BaseModel, Field, Json

from varicap.captions.readers.records import MAX_CAPTION_CHARACTERS, MAX_CAPTIONS_PER_IMAGE
from varicap.captions.stores.notes import Verdicts
from varicap.core.files import jpeg_address
from varicap.core.progress import printable
from varicap.photos.decoding import Photo, thumbnail
from varicap.pipeline.presets import DEFAULT_COUNT, DIVERSITY
from varicap.scoring.metrics.content import content_words
from varicap.server.api import MOST_CAPTIONS, Share
from varicap.server.background import Background
from varicap.server.pools import PhotoPool
from varicap.server.review_folder import Entry, ReviewFolder
from varicap.server.verdicts import check
from varicap.server.worker import Worker
from varicap.text.language import looks_english
from varicap.text.tokenizer import AUTO, tokenize

_POOLS_KEPT = 32
_SIDES = {"small": 320, "large": 1280}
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
    reviewed: bool = True


class Draw(BaseModel):
    seed: int = Field(0, ge=0)


class Task(Setting):
    checking: bool = False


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

    async def verdicts(photo: Photo, name: str, captions: list[str]) -> Verdicts:
        return await asyncio.wrap_future(worker.submit(partial(check, name, photo, captions)))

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
    def pictures_of_upload(photo: UploadFile) -> dict[str, str]:
        """Return pictures of the upload, since browsers can't show every kind of photo."""
        jpegs = {size: thumbnail(photo.file, side, _name(photo)) for size, side in _SIDES.items()}
        digest = hashlib.sha256(jpegs["large"] + _name(photo).encode()).hexdigest()[:16]
        return {"id": digest} | {size: jpeg_address(each) for size, each in jpegs.items()}

    @router.post("/pools")
    async def pool_of_upload(photo: UploadFile, fields: Annotated[Json[Draw], Form()]) -> object:
        return await keep_pool(photo.file, _name(photo), fields.seed)

    @router.post("/verdicts")
    async def check_upload(photo: UploadFile, fields: Annotated[Json[Captions], Form()]) -> object:
        return await verdicts(photo.file, _name(photo), fields.captions)

    @router.post("/pools/{key}")
    def choose(key: str, choice: Choice) -> dict[str, object]:
        if (drawn := pools.get(key)) is None:
            raise HTTPException(410, "The server no longer has this pool.")
        return {"captions": drawn.choose(choice.n, choice.diversity, choice.kept, choice.refused)}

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
        return review.present_entry(key)

    @router.put("/photos/{key}")
    def save(key: str, edit: Edit) -> Entry:
        return review.save(key, edit.captions, edit.version, reviewed=edit.reviewed)

    @router.get("/photos/{key}/{size}.jpg")
    def picture(key: str, size: Literal["small", "large"]) -> Response:
        jpeg = review.thumbnail(key, _SIDES[size])
        return Response(
            jpeg, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=60"}
        )

    @router.post("/photos/{key}/pools")
    async def pool_of_photo(key: str, draw: Draw) -> object:
        return await keep_pool(path := review.photo(key), printable(path.name), draw.seed)

    @router.post("/photos/{key}/verdicts")
    async def check_photo(key: str, given: Captions) -> object:
        return await verdicts(path := review.photo(key), printable(path.name), given.captions)

    @router.post("/captioning")
    def start(task: Task) -> None:
        background.start(None if task.checking else (task.n, task.diversity))

    @router.delete("/captioning")
    def stop() -> None:
        background.stop()

    return router
