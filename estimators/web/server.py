"""The routes of `serve`."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import orjson
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from estimators.inference.model import Answer, Model
from estimators.web import protocol
from estimators.web.batcher import Batcher
from estimators.web.pages import picture_url, source_of
from estimators.web.protocol import MAX_BODY_BYTES, Refused

PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "img-src blob: data:; connect-src 'self'"
)
QUICK_BODY_BYTES = 2**15  # parsed in less time than a hop to another thread takes
SECONDS_OF_SILENCE, SECONDS_FOR_A_BODY = 10, 600
SECONDS_TO_FINISH_A_BODY = 5  # once the server is stopping
SECONDS_TO_STOP = 30  # by when every upload has had its answer


def make_app(name: str, model: Model, stopping: Callable[[], bool]) -> FastAPI:
    app, settings, checkpoint = FastAPI(openapi_url=None), model.run.settings, model.snapshot.name
    frame, classes, classifier = settings.frame, settings.classes, model.classifier()
    decoders, explainers = ThreadPoolExecutor(2), ThreadPoolExecutor(1)

    def answer_all(images: np.ndarray) -> list[Answer]:
        judged = zip(images, *model.judge(images, classifier), strict=True)
        return [Answer({}, *one) for one in judged]

    batcher, upload_batcher = Batcher(classifier.run), Batcher(answer_all)
    blank = np.zeros((1, *frame.shape), np.uint8)
    classifier.run(blank)  # the first calls compile the graph
    answer_all(blank)

    def check_model(request: Request) -> None:
        asked, version = request.path_params["name"], request.path_params.get("version")
        if asked not in (name, settings.model) or version not in (None, protocol.VERSION):
            wanted = f"Specific({asked}, {version})" if version else f"Latest({asked})"
            raise Refused(f"Servable not found for request: {wanted}. This is '{name}'.", 404)

    async def in_background(function: Callable[..., Any], content: bytes) -> Any:
        return await asyncio.wrap_future(decoders.submit(function, content, frame))

    async def predict(request: Request) -> Response:
        check_model(request)
        body = await _limited(request, stopping).body()
        if len(body) < QUICK_BODY_BYTES and b"b64" not in body:
            images, key = protocol.parse_request(body, frame)
        else:
            images, key = await in_background(protocol.parse_request, body)
        return _json({key: await batcher.predict(images)})

    async def upload(request: Request) -> Response:
        async with _limited(request, stopping).form(max_files=1, max_fields=16) as form:
            if not isinstance(file := form.get("file"), UploadFile):
                raise Refused("Send the image as the form field 'file': curl -F file=@image.png")
            content, explains = await file.read(), form.get("explain") not in (None, "", "0")
        image = await in_background(protocol.decode_file, content)
        [answer] = await upload_batcher.predict(image[None])
        given, top = model.rows(answer), model.rows(answer, top_k=10)
        result = given[0] | {
            "labels": [row["label"] for row in given if row["label"] is not None],
            "top": [{key: row[key] for key in ("label", "probability")} for row in top],
            "checkpoint": checkpoint,
        }
        if explains:
            pictures = await asyncio.wrap_future(
                explainers.submit(model.explained, content, answer)
            )
            result["picture"], result["heat_map"] = map(picture_url, pictures)
        return _json(result)

    async def status(request: Request) -> Response:
        check_model(request)
        return _json(protocol.status())

    async def metadata(request: Request) -> Response:
        check_model(request)
        return _json(protocol.metadata(name, frame, len(classes)))

    async def health(request: Request) -> Response:
        about = {"model": name, "checkpoint": checkpoint, "fit": frame.fit, "classes": classes}
        return _json({"status": "ok"} | about)

    async def page(request: Request) -> Response:
        return HTMLResponse(source_of("try.html"), headers={"Content-Security-Policy": PAGE_POLICY})

    for base in ("/v1/models/{name}", "/v1/models/{name}/versions/{version}"):
        app.add_route(f"{base}:predict", predict, ["POST"])
        app.add_route(f"{base}/metadata", metadata)
        app.add_route(base, status)
    app.add_route("/predict", upload, ["POST"])
    app.add_route("/health", health)
    app.add_route("/", page)
    for kind in (Refused, HTTPException, ClientDisconnect, ValueError):
        app.add_exception_handler(kind, _refuse)
    return app


def _limited(request: Request, stopping: Callable[[], bool]) -> Request:
    """The same request, refused as soon as its body is known to be too long or too slow."""
    declared, received = int(request.headers.get("content-length", 0)), 0
    deadline = time.monotonic() + SECONDS_FOR_A_BODY

    async def receive() -> Any:
        nonlocal received, deadline
        if stopping():
            deadline = min(deadline, time.monotonic() + SECONDS_TO_FINISH_A_BODY)
        if declared <= MAX_BODY_BYTES:
            patience = min(SECONDS_OF_SILENCE, deadline - time.monotonic())
            try:
                message = await asyncio.wait_for(request.receive(), patience)
            except asyncio.TimeoutError:
                raise Refused("The body did not arrive in time.", 408) from None
            if (received := received + len(message.get("body", b""))) <= MAX_BODY_BYTES:
                return message
        raise Refused(f"The body is over the limit of {MAX_BODY_BYTES // 2**20} MiB.", 413)

    return Request(request.scope, receive)


async def _refuse(request: Request, error: Exception) -> Response:
    """TensorFlow Serving's error format. A malformed form arrives here as a ValueError."""
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    return _json({"error": str(error)}, error.status if isinstance(error, Refused) else 400)


def _json(content: Any, status: int = 200) -> Response:
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    headers = {"Connection": "close"} if status == 408 else None
    return Response(body, status, headers, media_type="application/json")
