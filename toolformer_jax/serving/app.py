"""The routes, and what a request must satisfy to reach them."""

import asyncio
import dataclasses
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

import pydantic

from toolformer_jax.agents import chat
from toolformer_jax.agents.assistant import Assistant
from toolformer_jax.data import progress
from toolformer_jax.errors import UserError, describe
from toolformer_jax.memory import method
from toolformer_jax.memory.lookup import Memory
from toolformer_jax.serving import wire
from toolformer_jax.serving.batching import Shared

try:
    import fastapi
    import uvicorn
    from fastapi.concurrency import run_in_threadpool
    from fastapi.responses import JSONResponse, StreamingResponse
    from starlette.exceptions import HTTPException
except ImportError:
    raise UserError('serving needs the chat extra: pip install ".[chat]"') from None

KEY_VARIABLE = "TOOLFORMER_SERVE_KEY"
MAX_BODY_BYTES = 1 << 20

Body = TypeVar("Body", bound=pydantic.BaseModel)
Json = dict[str, Any]


def make_app(
    assistant: Assistant, memory: Memory | None = None, max_tokens: int = 512, key: str | None = None
) -> fastapi.FastAPI:
    """With a key, every request must bear it. Without, it must be addressed to this machine's loopback."""
    name = assistant.model.name
    if not chat.is_endpoint(name):
        assistant = dataclasses.replace(assistant, model=Shared(assistant.model))

    async def admit(request: fastapi.Request) -> None:
        if key:
            if not hmac.compare_digest(
                request.headers.get("authorization", "").encode(), f"Bearer {key}".encode()
            ):
                raise HTTPException(401, "the key is wrong or missing")
        elif not _is_loopback(
            request.url.hostname or ""
        ):  # A web page can point its own name at this machine.
            raise HTTPException(403, f"without {KEY_VARIABLE}, only requests to localhost are answered")

    app = fastapi.FastAPI(dependencies=[fastapi.Depends(admit)], openapi_url=None)
    for kind in (HTTPException, UserError):
        app.add_exception_handler(kind, lambda _, error: JSONResponse(*_error(error)))

    def complete(body: wire.ChatCompletion, write: chat.Write | None = None) -> Json:
        request, match = body.request(max_tokens), None
        if memory:
            messages, match = method.with_feedback(request.messages, memory)
            request = request._replace(messages=messages)
        responder = dataclasses.replace(assistant, tools=()) if body.tool_choice == "none" else assistant
        reply, _, calls = responder.respond(request, write)
        if reply.error:
            raise HTTPException(502 if reply.finish == "outage" else 400, reply.error)
        finish = "tool_calls" if reply.finish == "calls" else reply.finish
        usage = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
        return {
            "choices": [{"index": 0, "message": chat.to_openai(reply.message), "finish_reason": finish}],
            "usage": usage | {"total_tokens": sum(usage.values())},
            "calls": [{"name": call.name, "arguments": call.arguments, "result": got} for call, got in calls],
            "memory": match and match.to_json(),
        }

    @app.get("/v1/models")
    async def models() -> Json:
        return {
            "object": "list",
            "data": [{"id": name, "object": "model", "created": 0, "owned_by": "local"}],
        }

    @app.post("/v1/chat/completions")
    async def chat_completions(request: fastapi.Request) -> fastapi.Response:
        body = await _read(request, wire.ChatCompletion)
        head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": name}
        if not body.stream:
            return JSONResponse(
                head | {"object": "chat.completion"} | await run_in_threadpool(complete, body)
            )
        pieces = _pieces(lambda write: complete(body, write))
        first = await anext(pieces)  # A refusal can still have its own status.
        with_usage = bool(body.stream_options and body.stream_options.include_usage)
        return StreamingResponse(_events(head, first, pieces, with_usage), media_type="text/event-stream")

    @app.post("/v1/feedback")
    async def feedback(request: fastapi.Request) -> Json:
        if memory is None:
            raise HTTPException(404, "this server has no memory; start it with --store")
        body = await _read(request, wire.Feedback)
        return (await run_in_threadpool(memory.add, body.question, body.feedback))._asdict()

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
    message, status = (
        (error.detail, error.status_code) if isinstance(error, HTTPException) else (str(error), 400)
    )
    kind = "invalid_request_error" if status < 500 else "server_error"
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}, status


async def _pieces(work: Callable[[chat.Write], Json]) -> AsyncIterator[str | Json]:
    """What `work` writes from its thread, and then its result. It is stopped when nobody reads any more."""
    loop, queue, is_abandoned = asyncio.get_running_loop(), asyncio.Queue[str | None](), threading.Event()

    def write(text: str) -> None:
        if is_abandoned.is_set():
            raise HTTPException(499, "the client has left")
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
    head: Json, piece: str | Json, pieces: AsyncIterator[str | Json], with_usage: bool
) -> AsyncIterator[str]:
    def event(delta: Json | None, finish: str | None = None, **extra: Any) -> str:
        choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish}]
        return (
            f"data: {json.dumps(head | {'object': 'chat.completion.chunk', 'choices': choices} | extra)}\n\n"
        )

    yield event({"role": "assistant", "content": ""})
    try:
        while isinstance(piece, str):
            yield event({"content": piece})
            piece = await anext(pieces)
    except (HTTPException, UserError) as error:
        yield f"data: {json.dumps(_error(error)[0])}\n\n"
        return
    [choice] = piece["choices"]
    if calls := choice["message"].get("tool_calls"):
        yield event({"tool_calls": [{"index": n, **call} for n, call in enumerate(calls)]})
    yield event({}, choice["finish_reason"], calls=piece["calls"], memory=piece["memory"])
    if with_usage:
        yield event(None, usage=piece["usage"])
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


def serve(listener: socket.socket, assistant: Assistant, memory: Memory | None, max_tokens: int) -> None:
    app = make_app(assistant, memory, max_tokens, os.environ.get(KEY_VARIABLE))
    host, port = listener.getsockname()[:2]
    progress.say(f"serving {assistant.model.name} at http://{f'[{host}]' if ':' in host else host}:{port}/v1")
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
