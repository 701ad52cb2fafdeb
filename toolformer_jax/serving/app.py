"""The routes, and what a request must satisfy to reach them."""

import asyncio
import hmac
import ipaddress
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import AsyncIterator, Callable
from typing import Any, TypeVar

import fastapi
import pydantic
import uvicorn
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.exceptions import HTTPException

from toolformer_jax.agent.chat import Write
from toolformer_jax.data import progress
from toolformer_jax.errors import UserError, describe
from toolformer_jax.serving import wire
from toolformer_jax.serving.service import Json, Outage, Service

KEY_VARIABLE = "TOOLFORMER_SERVE_KEY"
MAX_BODY_BYTES = 1 << 20

Body = TypeVar("Body", bound=pydantic.BaseModel)


def make_app(service: Service, key: str | None = None) -> fastapi.FastAPI:
    """With a key, every request must bear it. Without, it must be addressed to this machine's loopback."""

    async def admit(request: fastapi.Request) -> None:
        given = request.headers.get("authorization", "")
        if key and not hmac.compare_digest(given.encode(), f"Bearer {key}".encode()):
            raise HTTPException(401, "the key is wrong or missing")
        # A web page can point its own name at this machine, but cannot hide that name.
        if not key and not _is_loopback(request.url.hostname or ""):
            raise HTTPException(403, f"without {KEY_VARIABLE}, only requests to localhost are answered")

    app = fastapi.FastAPI(dependencies=[fastapi.Depends(admit)], openapi_url=None)
    for kind in (HTTPException, UserError):
        app.add_exception_handler(kind, lambda _, error: JSONResponse(*_error(error)))

    async def respond(body: wire.Generation, work: Callable[[Any, Write | None], Json]) -> fastapi.Response:
        kind = "chat.completion" if isinstance(body, wire.ChatCompletion) else "text_completion"
        head = {"id": uuid.uuid4().hex, "object": kind, "created": int(time.time()), "model": service.name}
        if not body.stream:
            return JSONResponse(head | await run_in_threadpool(work, body, None))
        pieces = _pieces(lambda write: work(body, write))
        first = await anext(pieces)  # A refusal can still have its own status.
        return StreamingResponse(_events(head, body, first, pieces), media_type="text/event-stream")

    @app.get("/v1/models")
    async def models() -> Json:
        model = {"id": service.name, "object": "model", "created": 0, "owned_by": "local"}
        return {"object": "list", "data": [model]}

    @app.post("/v1/chat/completions")
    async def chat_completions(request: fastapi.Request) -> fastapi.Response:
        return await respond(await _read(request, wire.ChatCompletion), service.converse)

    @app.post("/v1/completions")
    async def completions(request: fastapi.Request) -> fastapi.Response:
        return await respond(await _read(request, wire.Completion), service.complete)

    @app.post("/v1/feedback")
    async def feedback(request: fastapi.Request) -> Json:
        if service.memory is None:
            raise HTTPException(404, "this server has no memory; start it with --store")
        body = await _read(request, wire.Feedback)
        return (await run_in_threadpool(service.memory.add, body.question, body.feedback))._asdict()

    return app


async def _read(request: fastapi.Request, kind: type[Body]) -> Body:
    # A web page cannot send this type to another site without asking first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "the Content-Type must be application/json")
    data = bytearray()
    async for piece in request.stream():
        data += piece
        if len(data) > MAX_BODY_BYTES:
            raise HTTPException(413, f"the request is larger than {MAX_BODY_BYTES >> 20} MiB")
    try:
        return kind.model_validate_json(data)
    except pydantic.ValidationError as error:
        raise HTTPException(400, describe(error)) from None


def _error(error: Exception) -> tuple[Json, int]:
    message, status = str(error), 502 if isinstance(error, Outage) else 400
    if isinstance(error, HTTPException):
        message, status = error.detail, error.status_code
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}, status


async def _pieces(work: Callable[[Write], Json]) -> AsyncIterator[str | Json]:
    """What `work` writes from its thread, and then its result. It is stopped when nobody reads any more."""
    loop, queue, is_abandoned = asyncio.get_running_loop(), asyncio.Queue[str | None](), threading.Event()

    def write(text: str) -> None:
        if is_abandoned.is_set():
            raise UserError("the client has left")
        loop.call_soon_threadsafe(queue.put_nowait, text)

    def finished(task: asyncio.Future[Json]) -> None:
        queue.put_nowait(None)
        if not task.cancelled():
            task.exception()  # Marks it as seen, in case the client has left.

    task = asyncio.ensure_future(run_in_threadpool(work, write))
    task.add_done_callback(finished)
    try:
        while (text := await queue.get()) is not None:
            yield text
        yield await task
    finally:
        is_abandoned.set()


async def _events(
    head: Json, body: wire.Generation, piece: str | Json, pieces: AsyncIterator[str | Json]
) -> AsyncIterator[str]:
    is_chat = isinstance(body, wire.ChatCompletion)
    head = head | {"object": "chat.completion.chunk"} if is_chat else head

    def event(delta: Json, finish: str | None = None, **extra: Any) -> str:
        choice = {"delta": delta} if is_chat else {"text": delta.get("content", "")}
        choices = [{"index": 0, "finish_reason": finish, **choice}]
        return f"data: {json.dumps(head | {'choices': choices} | extra)}\n\n"

    yield event({"role": "assistant", "content": ""})
    try:
        while isinstance(piece, str):
            yield event({"content": piece})
            piece = await anext(pieces)
    except UserError as error:
        yield f"data: {json.dumps(_error(error)[0])}\n\n"
        return
    [choice] = piece["choices"]
    if calls := choice.get("message", {}).get("tool_calls"):
        yield event({"tool_calls": [{"index": n, **call} for n, call in enumerate(calls)]})
    yield event({}, choice["finish_reason"], calls=piece["calls"], memory=piece["memory"])
    if body.stream_options and body.stream_options.include_usage:
        yield event({}, choices=[], usage=piece["usage"])
    yield "data: [DONE]\n\n"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def listen(host: str = "127.0.0.1", port: int = 8000) -> socket.socket:
    """Called before the model loads, so that a port in use is reported at once. Port 0 takes a free one."""
    if not _is_loopback(host) and not os.environ.get(KEY_VARIABLE):
        raise UserError(f"others could reach {host!r}; set {KEY_VARIABLE} to the key that they must send")
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


def serve(listener: socket.socket, service: Service) -> None:
    app = make_app(service, os.environ.get(KEY_VARIABLE))
    host, port = listener.getsockname()[:2]
    progress.say(f"serving {service.name} at http://{f'[{host}]' if ':' in host else host}:{port}/v1")
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
