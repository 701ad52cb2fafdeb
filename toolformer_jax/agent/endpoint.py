"""Any OpenAI-compatible endpoint, through the official client."""

import os
import urllib.parse
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai

from toolformer_jax.agent import chat
from toolformer_jax.agent.chat import Message, Reply, Request, ToolCall, Write
from toolformer_jax.errors import UserError

_ERROR_CHARACTERS = 300


class Endpoint:
    """`url` is `BASE_URL#MODEL`. The model may be left out where the server lists only one.

    The key is read from the environment variable `key_variable`.
    """

    def __init__(
        self,
        url: str,
        *,
        concurrency: int = 8,
        temperature: float = 0.0,
        retries: int = 4,
        timeout: float = 300.0,
        key_variable: str = chat.KEY_VARIABLE,
    ) -> None:
        self._base, _, model = url.partition("#")
        _check_address(self._base, key_variable)
        self._key, self._key_variable = os.environ.get(key_variable, "").strip(), key_variable
        self._concurrency, self._temperature = concurrency, temperature
        self._client = openai.OpenAI(
            base_url=self._base, api_key=self._key or "none", max_retries=retries, timeout=timeout
        )
        self._model = model or self._only_model()
        self.name = f"{self._base}#{self._model}"

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        pool = ThreadPoolExecutor(self._concurrency)
        try:
            return list(pool.map(lambda request: self._guarded(lambda: self._whole(request)), requests))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # After Ctrl-C, nothing more is paid for.

    def stream(self, request: Request, write: Write) -> Reply:
        return self._guarded(lambda: self._streamed(request, write))

    def _create(self, request: Request, **options: Any) -> Any:
        given: dict[str, Any] = {"tools": list(request.tools), "stop": list(request.stop)}
        messages: Any = [chat.to_openai(message) for message in request.messages]
        return self._client.chat.completions.create(
            model=self._model,
            messages=messages,
            max_tokens=request.max_tokens,
            temperature=self._temperature,
            **{name: value for name, value in given.items() if value},
            **options,
        )

    def _whole(self, request: Request) -> Reply:
        completion = self._create(request)
        choice = completion.choices[0]
        calls = [
            ToolCall(call.id, call.function.name, call.function.arguments)
            for call in choice.message.tool_calls or ()
        ]
        return _reply(request, choice.message.content or "", calls, choice.finish_reason, completion.usage)

    def _streamed(self, request: Request, write: Write) -> Reply:
        content, calls, finish, usage = "", dict[int, ToolCall](), None, None
        with self._create(request, stream=True, stream_options={"include_usage": True}) as chunks:
            for chunk in chunks:
                usage = chunk.usage or usage
                for choice in chunk.choices or ():
                    finish = choice.finish_reason or finish
                    if choice.delta.content:
                        content += choice.delta.content
                        write(choice.delta.content)
                    for part in choice.delta.tool_calls or ():
                        id, name, arguments = calls.get(part.index, ("", "", ""))
                        calls[part.index] = ToolCall(
                            part.id or id,
                            part.function.name or name,
                            arguments + (part.function.arguments or ""),
                        )
        if finish is None:
            return chat.failure("outage", f"{self._base}: the stream ended before the reply did")
        return _reply(request, content, list(calls.values()), finish, usage)

    def _guarded(self, ask: Callable[[], Reply]) -> Reply:
        """A fault of one request is its reply. A fault that every request would meet is the user's to fix."""
        try:
            return ask()
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            raise UserError(f"{self._describe(error)} (the key is read from {self._key_variable})") from None
        except openai.NotFoundError as error:
            raise UserError(f"{self._describe(error)} (check the base URL and the model's name)") from None
        except openai.APIStatusError as error:
            is_outage = error.status_code in (408, 409, 429) or error.status_code >= 500
            return chat.failure("outage" if is_outage else "rejected", self._describe(error))
        except openai.APIError as error:
            return chat.failure("outage", self._describe(error))
        except (AttributeError, LookupError, TypeError, ValueError):  # The client does not check a body.
            return chat.failure("outage", f"{self._base}: the response is not a chat completion")

    def _only_model(self) -> str:
        advice = f"name one as {self._base}#MODEL"
        try:
            names = [model.id for model in self._client.models.list().data]
        except openai.APIError as error:
            raise UserError(f"{self._describe(error)} (while listing its models; {advice})") from None
        except (AttributeError, TypeError, ValueError):
            names = []
        if len(names) != 1:
            raise UserError(f"{self._base} lists {len(names)} models; {advice}")
        return names[0]

    def _describe(self, error: Exception) -> str:
        text = str(error).replace(self._key, "[key]") if self._key else str(error)  # Servers echo keys.
        return f"{self._base}: {' '.join(text.split())[:_ERROR_CHARACTERS]}"


def _check_address(base: str, key_variable: str) -> None:
    try:
        parts = urllib.parse.urlsplit(base)
        is_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise UserError("an endpoint's URL has the form http://HOST:PORT/v1#MODEL")
    if "@" in parts.netloc or parts.query:
        raise UserError(f"an endpoint's URL is stored, so it takes no login or query; set {key_variable}")


def _reply(request: Request, content: str, calls: list[ToolCall], finish: str | None, usage: Any) -> Reply:
    named = tuple(
        ToolCall(call.id or chat.call_id(request.messages, n), call.name or "", call.arguments or "{}")
        for n, call in enumerate(calls)
    )
    return Reply(
        Message("assistant", content, named),
        "calls" if named else "length" if finish == "length" else "stop",
        (usage and usage.prompt_tokens) or 0,
        (usage and usage.completion_tokens) or 0,
    )
