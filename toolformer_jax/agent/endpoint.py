"""Any OpenAI-compatible endpoint as a chat model, through the official client."""

import os
import re
import urllib.parse
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import openai

from toolformer_jax.agent import chat
from toolformer_jax.agent.chat import Reply, Request, Write
from toolformer_jax.data import progress, streams
from toolformer_jax.data.files import Json
from toolformer_jax.errors import UserError
from toolformer_jax.tools.tool import read_json_arguments

_ERROR_CHARACTERS = 300
# Parameters that a request can do without. OpenAI's reasoning models refuse the first four.
_OPTIONAL = ("max_tokens", "temperature", "top_p", "stop", "seed", "stream_options")
_UNSUPPORTED = re.compile(r"unsupported|not support|not permitted|unrecognized|unknown name", re.IGNORECASE)
# No status or code for a full context is common to OpenAI, vLLM, llama.cpp, Anthropic and Gemini.
_CONTEXT_FULL = re.compile(
    r"context[ _](length|size|window)|maximum model length|(prompt|input) is too long|input token count",
    re.IGNORECASE,
)


class Endpoint:
    """A model at `BASE_URL#MODEL`. The model may be left out where the server lists only one.

    The key is read from the environment variable `key_variable`. Only OpenAI's own host has a default for it.
    """

    def __init__(
        self,
        url: str,
        *,
        concurrency: int = 8,
        temperature: float = 0.0,
        retries: int = 4,
        timeout: float = 300.0,
        key_variable: str | None = None,
    ) -> None:
        self._base, _, model = url.partition("#")
        is_openai = _is_openai(_checked(self._base))
        self._key_variable = key_variable or ("OPENAI_API_KEY" if is_openai else None)
        self._key = os.environ.get(self._key_variable or "", "").strip()
        self._concurrency, self._temperature = concurrency, temperature
        self._refused: set[str] = set()
        self._client = openai.OpenAI(
            base_url=self._base, api_key=self._key or "none", max_retries=retries, timeout=timeout
        )
        if not is_openai:  # The client has read these from the environment.
            self._client.organization = self._client.project = None
        self._model = model or self._only_model()
        self.name = f"{self._base}#{self._model}"

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Sends several requests at a time, and returns the replies in their order."""
        pool = ThreadPoolExecutor(self._concurrency)
        try:
            return list(pool.map(lambda request: self._guarded(lambda: self._whole(request)), requests))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # After Ctrl-C, nothing more is paid for.

    def stream(self, request: Request, write: Write) -> Reply:
        """Answers one request, and hands `write` the reply's content piece by piece."""
        return self._guarded(lambda: self._streamed(request, write))

    def _create(self, request: Request, **options: Any) -> Any:
        """Sends a request, and sends it again without any parameter that the model says it does not take."""
        given: Json = options | {
            "model": self._model,
            "messages": [chat.to_openai(message) for message in request.messages],
            "tools": list(request.tools) or None,
            "max_tokens": request.max_tokens,
            "temperature": self._temperature if request.temperature is None else request.temperature,
            "top_p": request.top_p,
            "seed": request.seed,
            "stop": list(request.stop) or None,
            "response_format": request.response_format,
        }
        if request.tool_choice != "auto" and (request.tools or chat.is_forced(request)):
            given["tool_choice"] = request.tool_choice
        if request.tools and not request.parallel_tool_calls:
            given["parallel_tool_calls"] = False
        while True:
            sent = {
                key: value for key, value in given.items() if value is not None and key not in self._refused
            }
            if "max_tokens" not in sent:  # Other servers ignore the newer name, so it is not tried first.
                sent["max_completion_tokens"] = request.max_tokens
            try:
                return self._client.chat.completions.create(**sent)
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                named = [error.param] if error.param else re.findall(r"\w+", str(error))
                refused = next((key for key in named if key in _OPTIONAL and key in sent), None)
                if refused is None or not _UNSUPPORTED.search(str(error)):
                    raise
                if refused in ("temperature", "seed") and refused not in self._refused:
                    progress.say(f"{self.name} takes no {refused}, so its replies may vary")
                self._refused.add(refused)

    def _whole(self, request: Request) -> Reply:
        completion = self._create(request).to_dict(warnings=False)
        choice = completion["choices"][0]
        return _reply(request, choice["message"], choice.get("finish_reason"), completion.get("usage"))

    def _streamed(self, request: Request, write: Write) -> Reply:
        message: Json = {"content": "", "tool_calls": []}
        finish, usage, show = None, None, streams.increments(write)
        with self._create(request, stream=True, stream_options={"include_usage": True}) as chunks:
            for chunk in (chunk.to_dict(warnings=False) for chunk in chunks):
                usage = chunk.get("usage") or usage
                for choice in chunk.get("choices") or ():
                    finish = choice.get("finish_reason") or finish
                    _add_delta(message, choice.get("delta") or {})
                    show(chat.before(message["content"], request.stop, or_their_start=True))
                if request.is_cancelled():
                    break
        if finish is None:
            return chat.failure("outage", f"{self._base}: the stream ended before the reply did")
        reply = _reply(request, message, finish, usage)
        show(reply.message.content)
        return reply

    def _guarded(self, ask: Callable[[], Reply]) -> Reply:
        """Returns one request's fault as its reply, and raises a fault that every request would meet."""
        try:
            return ask()
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            raise chat.EndpointError(f"{self._describe(error)} ({self._key_advice()})") from None
        except openai.NotFoundError as error:
            raise chat.EndpointError(
                f"{self._describe(error)} (check the base URL and the model's name)"
            ) from None
        except openai.APIStatusError as error:
            if error.status_code in (408, 409, 429) or error.status_code >= 500:
                return chat.failure("outage", self._describe(error))
            return chat.failure("rejected", self._describe(error), bool(_CONTEXT_FULL.search(str(error))))
        except openai.APIError as error:
            return chat.failure("outage", self._describe(error))
        except (AttributeError, LookupError, TypeError, ValueError):  # The client does not check a body.
            return chat.failure("outage", f"{self._base}: the response is not a chat completion")

    def _only_model(self) -> str:
        advice = f"name one as {self._base}#MODEL"
        try:
            names = [model.id for model in self._client.models.list().data]
        except (openai.AuthenticationError, openai.PermissionDeniedError) as error:
            raise chat.EndpointError(f"{self._describe(error)} ({self._key_advice()})") from None
        except openai.APIError as error:
            raise chat.EndpointError(
                f"{self._describe(error)} (while listing its models; {advice})"
            ) from None
        except (AttributeError, TypeError, ValueError):
            names = []
        if len(names) != 1:
            raise UserError(f"{self._base} lists {len(names)} models; {advice}")
        return names[0]

    def _key_advice(self) -> str:
        if self._key_variable:
            return f"the key is read from {self._key_variable}"
        return "OPENAI_API_KEY goes to OpenAI alone; name this host's variable with --key-variable"

    def _describe(self, error: Exception) -> str:
        text = str(error).replace(self._key, "[key]") if self._key else str(error)  # Servers echo keys.
        return f"{self._base}: {' '.join(text.split())[:_ERROR_CHARACTERS]}"


def _checked(base: str) -> urllib.parse.SplitResult:
    try:
        parts = urllib.parse.urlsplit(base)
        is_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise UserError("an endpoint's URL has the form http://HOST:PORT/v1#MODEL")
    if "@" in parts.netloc or parts.query:
        raise UserError("an endpoint's URL is stored, so it takes no login or query; use --key-variable")
    return parts


def _is_openai(url: urllib.parse.SplitResult) -> bool:
    return url.scheme == "https" and f".{url.hostname}".endswith(".api.openai.com")


def _add_delta(message: Json, delta: Json) -> None:
    """Adds a streamed piece to a message. Some servers give every call the index 0, or none."""
    calls = message["tool_calls"]
    for part in delta.pop("tool_calls", None) or ():
        id, index, function = part.pop("id", None), part.pop("index", None), part.pop("function", None) or {}
        same = [call for call in calls if (call["id"] == id if id else index in (None, call["index"]))]
        same = [call for call in same if call["index"] == index] or (same if index is None else [])
        if not same or (not id and function.get("name") and _is_whole(same[-1])):
            calls.append({"id": id, "index": index, "function": {"arguments": ""}})
            same = calls
        same[-1]["function"]["name"] = function.get("name") or same[-1]["function"].get("name")
        if function.get("arguments") is not None:
            same[-1]["function"]["arguments"] += chat.as_json(function["arguments"])
        _extend(same[-1], part)
    _extend(message, delta | {"content": chat.text_of(delta.get("content"))})


def _is_whole(call: Json) -> bool:
    text = call["function"]["arguments"]
    return bool(text) and read_json_arguments(text) is not None


def _extend(record: Json, piece: Json) -> None:
    for key, value in piece.items():
        if value is not None:
            record[key] = record[key] + value if isinstance(record.get(key), str | list) else value


def _reply(request: Request, record: Json, finish: str | None, usage: Json | None) -> Reply:
    message = chat.from_openai(record | {"role": "assistant"})
    content = chat.before(message.content, request.stop)  # In case the model takes no `stop`.
    is_cut = finish == "length" and content == message.content
    calls = tuple(
        call._replace(id=call.id or chat.call_id(request.messages, n))
        for n, call in enumerate(() if finish == "length" else message.calls)
    )
    return Reply(
        message._replace(content=content, calls=calls),
        "calls" if calls else "length" if is_cut else "stop",
        (usage or {}).get("prompt_tokens") or 0,
        (usage or {}).get("completion_tokens") or 0,
    )
