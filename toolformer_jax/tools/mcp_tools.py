"""The tools of an MCP server, as ordinary tools."""

import contextlib
import dataclasses
import itertools
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from toolformer_jax.data import files, progress
from toolformer_jax.errors import ONE_OR_MORE, UserError, suggestion
from toolformer_jax.tools import own, sources
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.signature import SchemaSignature
from toolformer_jax.tools.tool import Tool
from toolformer_jax.tools.worker import Remote

if TYPE_CHECKING:
    from toolformer_jax.tools.mcp_client import Connection

PREFIX = "mcp:"  # Among the changes to a model's tools, this adds all those of the server after it.

_Servers: Any = Annotated[tuple[str, ...], ONE_OR_MORE]

# A password in an address, or the value of a variable, option, header or query with such a name.
_SECRET = re.compile(
    r"://[^/\s:@]*:(?P<password>[^/\s]+)@"
    r"|(?:^-[\w-]*?|(?<![\w/.-])[\w-]*?(?=[\w-]*[=:]))(?:key|token|secret|passw(?:or)?d|auth|authorization|cookie)"
    r"[=: ] *(?P<value>[^&]+)",
    re.IGNORECASE,
)


@dataclasses.dataclass(frozen=True)
class _ServerFunction(Remote):
    server: str
    name: str  # On the server.
    description: str
    schema: Mapping[str, Any]

    def signature(self, name: str) -> SchemaSignature:
        return SchemaSignature(name, self.description, self.schema)

    def call(self, timeout: float | None, /, **arguments: Any) -> str | None:
        return _connection(self.server).call(self.name, arguments, timeout)


def _connection(server: str) -> "Connection":
    from toolformer_jax.tools import mcp_client  # The SDK takes a second to import.

    return mcp_client.connect(server)


def located(server: Any, folders: Sequence[str | Path] = (".",)) -> str:
    """Returns a server with the paths in its command made absolute. Refuses one that holds a secret."""
    try:
        words = shlex.split(files.validate(str, server, "mcp"))
    except ValueError as error:
        raise UserError(
            f"an MCP server is a command or a URL, and this one cannot be read: {error}"
        ) from None
    if not words:
        raise UserError("an MCP server is a command or a URL, and this one is empty")
    options = [f"{a} {b}" for a, b in itertools.pairwise(words) if re.fullmatch(r"(?!--no-)-[\w-]+", a)]
    for secret in (match for word in [*words, *options] for match in _SECRET.finditer(word)):
        if "${" not in (secret["password"] or secret["value"]):
            raise UserError(
                "an MCP server's command or URL is stored and shown, and this one seems to hold a secret; "
                "put that in the environment, and write ${VARIABLE} in its place"
            )

    return shlex.join(_absolute(word, folders) for word in words)


def _absolute(word: str, folders: Sequence[str | Path]) -> str:
    """Returns the full path of a word that is one. A link stays, as a virtual environment needs."""
    for folder in folders if re.search("[./]", word) else ():
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            if (path := Path(folder) / Path(word).expanduser()).exists():
                return str(path.parent.resolve() / path.name)
    return word


def _listed(server: str) -> dict[str, Any]:
    """Returns the server's tools by names of one word, as calls and dotted keys need."""
    return {re.sub(r"\W", "_", tool.name): tool for tool in _connection(server).tools}


def load_tool(server: str, name: str, /, **settings: Any) -> Tool:
    """Returns a server's tool. It is read-only if the server marks it so, unless `settings` say otherwise."""
    sources.allow(f"{name} of the MCP server {server}")
    if name not in (listed := _listed(server)):
        hint = suggestion(name, listed) if listed else "it has none"
        raise UserError(f"the MCP server {server} has no tool {name!r}; {hint}")
    found = listed[name]
    tool = Tool(
        name=name,
        function=_ServerFunction(server, found.name, found.description or "", found.input_schema),
        settings=ToolSettings(
            mcp=server, read_only=bool(found.annotations and found.annotations.read_only_hint)
        ),
        source=files.digest_of(found.input_schema),
    )
    return own.completed(own.with_hindsight(tool, settings), settings)


def tools_of(servers: Iterable[str], folders: Sequence[str | Path] = (".",)) -> dict[str, str]:
    """Returns the server of each tool that any of these has. Raises UserError if two share a name."""
    found: dict[str, str] = {}
    for server in (located(server, folders) for server in servers):
        sources.allow(f"the MCP server {server}")
        for name in _listed(server):
            if found.setdefault(name, server) != server:
                raise UserError(f"the MCP servers {found[name]} and {server} both have a tool {name!r}")
    return found


def add_to_recipe(raw: dict[str, Any], folders: Sequence[str | Path]) -> None:
    """Replaces a recipe's key `mcp` by its servers' tools that are read-only, or that the recipe names."""
    servers = files.validate(_Servers, raw.pop("mcp", None) or (), "mcp")
    for name, server in tools_of(servers, folders).items():
        tools = raw["tools"] = files.validate(dict, raw.get("tools") or {}, "tools")
        keys = files.validate(dict, tools.get(name) or {}, f"tools.{name}")
        if keys.get("function") or keys.get("mcp"):
            continue
        tool = load_tool(server, name)
        if name in tools or (tool.settings.read_only and tool.guide):
            tools[name] = {"mcp": server} | keys
        elif tool.settings.read_only:
            progress.say(f"{name} is left out, as no text could hold its arguments")
        else:
            progress.say(f"{name} is left out; if it changes nothing, set tools.{name}.read_only: true")
