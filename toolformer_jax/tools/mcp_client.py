"""One connection to each MCP server, which all its tools share. The SDK's event loop has a thread.

A server is written as a command, which may start with `NAME=value`, or as a URL followed by headers. A secret
is written `${VARIABLE}` and read only here, so that the rest can be stored and shown.
"""

import atexit
import collections
import contextlib
import functools
import itertools
import json
import logging
import math
import os
import re
import shlex
import threading
from collections.abc import AsyncIterator, Iterator
from typing import Any, TextIO

import anyio
import anyio.from_thread
import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from toolformer_jax.errors import UserError
from toolformer_jax.tools.outcome import FAILED, TIMED_OUT, CallError, Outcome, one_line

_START_SECONDS = 120  # A command such as `npx` may download the server first.
_CHECK_SECONDS = 5
_MOST_PAGES = 1000
_VARIABLE = re.compile(r"\$\{(\w+)\}")

# The SDK logs a traceback for each fault that it then raises.
logging.getLogger("mcp").addHandler(logging.NullHandler())
logging.getLogger("mcp").propagate = False


@functools.cache
def connect(server: str) -> "Connection":
    """Returns this process's connection to a server. Nothing starts before it is used."""
    return Connection(server)


class Connection:
    """A client that starts when it is first needed, and again after the server has ended or hung."""

    def __init__(self, server: str) -> None:
        self._server, self._lock = server, threading.Lock()
        self._open: tuple[anyio.from_thread.BlockingPortal, mcp.Client] | None = None
        self._stack = contextlib.ExitStack()
        self._last_line = collections.deque[str](maxlen=1)  # Of the command's standard error.
        atexit.register(self.close)

    @functools.cached_property
    def tools(self) -> list[mcp.types.Tool]:
        """The server's tools, as it first listed them."""
        try:
            portal, client = self._opened()
            return portal.call(_list_tools, client, _START_SECONDS)
        except UserError:
            raise
        except Exception as error:
            self.close()
            raise UserError(f"the MCP server {self._server} does not answer: {self._reason(error)}") from None

    def call(self, name: str, arguments: dict[str, Any], timeout: float | None) -> str | None:
        """Returns the text of a tool's result, or raises CallError. A call is never sent twice."""
        opened = None
        try:
            portal, client = opened = self._opened()
            result = portal.call(_call_tool, client, name, arguments, timeout)
        except Exception as error:
            is_about_arguments = isinstance(error, mcp.MCPError) and error.code == mcp.types.INVALID_PARAMS
            if opened and not is_about_arguments:
                self._close_if_down(opened)
            if opened and timeout and isinstance(error, TimeoutError):
                raise CallError(Outcome("", TIMED_OUT, f"it took over {timeout:g} s", True)) from None
            raise CallError(Outcome("", FAILED, self._reason(error), not is_about_arguments)) from None
        if result.is_error:
            raise CallError(Outcome("", FAILED, one_line(self._hidden(_text(result) or "it failed"))))
        return _text(result)

    def close(self) -> None:
        """Ends the connection, and the server if it was started here."""
        self._open = None
        with contextlib.suppress(Exception):  # Closing raises again whatever broke the connection.
            self._stack.close()

    def _opened(self) -> tuple[anyio.from_thread.BlockingPortal, mcp.Client]:
        with self._lock:
            if self._open is None:
                words = [_VARIABLE.sub(self._value, word) for word in shlex.split(self._server)]
                with contextlib.ExitStack() as stack:
                    portal = stack.enter_context(anyio.from_thread.start_blocking_portal())
                    client = _client(words, stack.enter_context(self._log()))
                    self._open = portal, stack.enter_context(portal.wrap_async_context_manager(client))
                    self._stack = stack.pop_all()
            return self._open

    def _close_if_down(self, opened: tuple[anyio.from_thread.BlockingPortal, mcp.Client]) -> None:
        """Keeps a server that still answers, as it may hold the state of a conversation."""
        portal, client = opened
        try:
            portal.call(_list_tools, client, _CHECK_SECONDS)
        except Exception:
            with self._lock:
                if self._open is opened:
                    self.close()

    @contextlib.contextmanager
    def _log(self) -> Iterator[TextIO]:
        """Keeps the last line of a server's log, which may have a traceback for every wrong guess."""
        self._last_line.clear()
        ours, theirs = os.pipe()

        def read() -> None:
            with os.fdopen(ours, errors="replace") as lines:
                self._last_line.extend(filter(str.strip, lines))

        (reader := threading.Thread(target=read, daemon=True)).start()
        try:
            with os.fdopen(theirs, "w") as log:
                yield log
        finally:
            reader.join(_CHECK_SECONDS)

    def _value(self, variable: re.Match[str]) -> str:
        if variable[1] not in os.environ:
            raise UserError(f"the MCP server {self._server} needs the environment variable {variable[1]}")
        return os.environ[variable[1]]

    def _reason(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        said = "".join(f"; its last words were: {line}" for line in self._last_line if self._open is None)
        return one_line(self._hidden(f"{str(error) or type(error).__name__}{said}"))

    def _hidden(self, message: str) -> str:
        """Returns a message with each secret of the server's replaced by its variable."""
        for variable in _VARIABLE.finditer(self._server):
            message = message.replace(os.environ.get(variable[1]) or variable[0], variable[0])
        return message


@contextlib.asynccontextmanager
async def _client(words: list[str], log: TextIO) -> AsyncIterator[mcp.Client]:
    async with contextlib.AsyncExitStack() as stack:
        if words[0].startswith(("http://", "https://")):
            headers = {name: value.strip() for name, _, value in (word.partition(":") for word in words[1:])}
            http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(_START_SECONDS, read=None))
            await stack.enter_async_context(http)
            transport = streamable_http_client(words[0], http_client=http, keep_open_on_network_error=True)
        else:
            variables = list(itertools.takewhile(re.compile(r"\w+=").match, words[:-1]))
            command, *arguments = words[len(variables) :]
            environment = dict(each.split("=", 1) for each in variables)
            parameters = mcp.StdioServerParameters(command=command, args=arguments, env=environment)
            transport = mcp.stdio_client(parameters, log)
        # The limit is on the start. Each call gives its own.
        yield await stack.enter_async_context(mcp.Client(transport, read_timeout_seconds=_START_SECONDS))


async def _list_tools(client: mcp.Client, timeout: float) -> list[mcp.types.Tool]:
    tools, cursor = [], None
    with anyio.fail_after(timeout):
        for _ in range(_MOST_PAGES):
            page = await client.list_tools(cursor=cursor, cache_mode="refresh")
            tools += page.tools
            if not (cursor := page.next_cursor):
                break
    return tools


async def _call_tool(
    client: mcp.Client, name: str, arguments: dict[str, Any], timeout: float | None
) -> mcp.types.CallToolResult:
    with anyio.fail_after(timeout):
        return await client.call_tool(name, arguments, read_timeout_seconds=math.inf)


def _text(result: mcp.types.CallToolResult) -> str | None:
    """Returns the text in a result, or else its structured content. A picture or a sound is only named."""
    blocks = (getattr(block, "resource", block) for block in result.content)
    texts = [getattr(block, "text", None) or str(getattr(block, "uri", "")) for block in blocks]
    if any(texts):
        return "\n".join(filter(None, texts))
    if result.structured_content not in (None, {"result": None}):
        return json.dumps(result.structured_content, ensure_ascii=False)
    return " ".join(f"({block.type})" for block in result.content if block.type != "text") or None
