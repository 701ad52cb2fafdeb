"""The server's routes, and the checks that a request must pass to reach them."""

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

from toolformer_jax.agent.chat import EndpointError, Write
from toolformer_jax.data import progress
from toolformer_jax.data.files import Json
from toolformer_jax.errors import UserError, describe
from toolformer_jax.serving import wire
from toolformer_jax.serving.service import Client, ContextFull, Service

KEY_VARIABLE = "TOOLFORMER_SERVE_KEY"
MAX_BODY_BYTES = 1 << 20

_PROXY_HEADERS = {"forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"}

Body = TypeVar("Body", bound=wire.UserBody)


def make_app(service: Service, key: str | None = None) -> fastapi.FastAPI:
    """Returns the routes. A request must bear a key, or come straight to localhost if there is none."""

    async def admit(request: fastapi.Request) -> None:
        request.state.user = _user_of(request.headers.get("authorization", ""), key) if key else None
        # A web page can point its own name at this machine, but cannot hide that name.
        is_local = _is_loopback(request.url.hostname or "") and _PROXY_HEADERS.isdisjoint(request.headers)
        if not (key or is_local):
            raise HTTPException(
                403, f"without {KEY_VARIABLE}, only direct requests to localhost are answered"
            )

    app = fastapi.FastAPI(dependencies=[fastapi.Depends(admit)], openapi_url=None)
    for kind in (HTTPException, UserError):
        app.add_exception_handler(kind, lambda _, error: JSONResponse(*_error(error)))

    watchers: set[asyncio.Task[None]] = set()  # The event loop keeps only weak references to its tasks.

    async def respond(
        request: fastapi.Request, body: wire.GenerationBody, work: Callable[[Any, Client], Json]
    ) -> fastapi.Response:
        has_left = threading.Event()
        watchers.add(watcher := asyncio.create_task(_watch(request, has_left)))
        watcher.add_done_callback(watchers.discard)
        kind = "chat.completion" if isinstance(body, wire.ChatBody) else "text_completion"
        head = {"id": uuid.uuid4().hex, "object": kind, "created": int(time.time()), "model": service.name}
        if not body.stream:
            return JSONResponse(head | await run_in_threadpool(work, body, Client(None, has_left.is_set)))
        pieces = _pieces(lambda write: work(body, Client(write, has_left.is_set)))
        first = await anext(pieces)  # A refusal can still have its own status.
        return StreamingResponse(_events(head, body, first, pieces), media_type="text/event-stream")

    @app.get("/v1/models")
    async def models() -> Json:
        model = {"id": service.name, "object": "model", "created": 0, "owned_by": "local"}
        return {"object": "list", "data": [model]}

    @app.post("/v1/chat/completions")
    async def chat_completions(request: fastapi.Request) -> fastapi.Response:
        return await respond(request, await _read(request, wire.ChatBody), service.converse)

    @app.post("/v1/completions")
    async def completions(request: fastapi.Request) -> fastapi.Response:
        return await respond(request, await _read(request, wire.CompletionBody), service.complete)

    @app.post("/v1/feedback")
    async def feedback(request: fastapi.Request) -> Json:
        if service.memory is None:
            raise HTTPException(404, "this server has no memory; start it with --store")
        body = await _read(request, wire.FeedbackBody)
        return (await run_in_threadpool(service.remember, body))._asdict()

    return app


def _user_of(authorization: str, key: str) -> str | None:
    """Checks a request's key. Returns the user whom it belongs to, or None for the server's own key."""
    user = authorization.removeprefix("Bearer ").rpartition(":")[0]
    signed = f"{user}:{hmac.new(key.encode(), user.encode(), 'sha256').hexdigest()}"
    if hmac.compare_digest(authorization.encode(), f"Bearer {key}".encode()):
        return None
    if user and hmac.compare_digest(authorization.encode(), f"Bearer {signed}".encode()):
        return user
    raise HTTPException(401, "the key is wrong or missing")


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
        body = kind.model_validate_json(data)
    except pydantic.ValidationError as error:
        raise HTTPException(400, describe(error)) from None
    if user := request.state.user:
        if body.user not in (None, user):
            raise HTTPException(403, "the key belongs to another user")
        body.user = user
    return body


def _error(error: Exception) -> tuple[Json, int]:
    """Returns the body and the status that tell a client of an error."""
    message, status = str(error), 400
    if isinstance(error, EndpointError):
        progress.say(message)
        message, status = "the model gave no answer; the server's log says why", 502
    elif isinstance(error, HTTPException):
        message, status = error.detail, error.status_code
    code = "context_length_exceeded" if isinstance(error, ContextFull) else None
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}, status


async def _watch(request: fastapi.Request, has_left: threading.Event) -> None:
    """Sets the event when the client hangs up, or at the latest when it has been answered."""
    while (await request.receive())["type"] != "http.disconnect":
        pass
    has_left.set()


async def _pieces(work: Callable[[Write], Json]) -> AsyncIterator[str | Json]:
    """Yields what `work` writes from its thread, and then its result."""
    loop, queue = asyncio.get_running_loop(), asyncio.Queue[str | None]()

    def finished(task: asyncio.Future[Json]) -> None:
        queue.put_nowait(None)
        if not task.cancelled():
            task.exception()  # This marks it as seen, in case the client has left.

    def write(text: str) -> None:
        loop.call_soon_threadsafe(queue.put_nowait, text)

    task = asyncio.ensure_future(run_in_threadpool(work, write))
    task.add_done_callback(finished)
    while (text := await queue.get()) is not None:
        yield text
    yield await task


async def _events(
    head: Json, body: wire.GenerationBody, piece: str | Json, pieces: AsyncIterator[str | Json]
) -> AsyncIterator[str]:
    """Yields a streamed answer as server-sent events."""
    is_chat = isinstance(body, wire.ChatBody)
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
    rest = {key: value for key, value in choice.get("message", {}).items() if key not in ("role", "content")}
    if "tool_calls" in rest:
        rest["tool_calls"] = [{"index": n, **call} for n, call in enumerate(rest["tool_calls"])]
    if rest:
        yield event(rest)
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
    """Opens the port before a model loads, so that one in use is reported at once. 0 takes a free one."""
    if not _is_loopback(host) and not os.environ.get(KEY_VARIABLE):
        raise UserError(f"others could reach {host!r}; set {KEY_VARIABLE} to the key that they must send")
    return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)


def serve(listener: socket.socket, service: Service) -> None:
    """Answers requests until the process is stopped."""
    service.warm_up()
    app = make_app(service, os.environ.get(KEY_VARIABLE))
    host, port = listener.getsockname()[:2]
    progress.say(f"serving {service.name} at http://{f'[{host}]' if ':' in host else host}:{port}/v1")
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
