"""A real MCP server: `mcp_server.py` speaks on stdio, and `mcp_server.py SOCKET` on a listening socket."""

import datetime
import os
import socket
import sys
import time
from typing import Literal

import anyio
import uvicorn
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from starlette.responses import Response

server, basket = MCPServer("shop"), []
READS = ToolAnnotations(read_only_hint=True)
PRICES = {"oak desk": 249, "lamp": 31, "kettle": 58, "wool rug": 120, "wall clock": 17, "stool": 44}


@server.tool(annotations=READS)
def price_of(product: str) -> int:
    """Returns a price."""
    if product not in PRICES:
        raise ToolError(f"we do not sell {product}")
    return PRICES[product]


@server.tool(name="days-between", annotations=READS)
def days_between(a: datetime.date, b: datetime.date) -> int:
    """Counts days."""
    return (b - a).days


@server.tool()
def buy(product: str, count: int = 1) -> str:
    """Places an order."""
    basket.extend([product] * count)
    return "ordered"


@server.tool()
def ordered() -> int:
    """Counts what has been ordered."""
    return len(basket)


@server.tool()
async def misbehave(how: Literal["wait", "freeze", "exit", "leak", "nothing"]) -> str | None:
    """Fails in some way."""
    match how:
        case "wait":
            await anyio.sleep(60)
        case "freeze":
            time.sleep(60)
        case "exit":
            os._exit(1)
        case "leak":
            raise ToolError(f"bad key {os.environ.get('SHOP_KEY')}")
    return None


def guarded(app):
    async def handle(scope, receive, send):
        is_allowed = scope["type"] != "http" or (b"authorization", b"Bearer sesame") in scope["headers"]
        await (app if is_allowed else Response(status_code=401))(scope, receive, send)

    return handle


if __name__ == "__main__" and sys.argv[1:]:
    config = uvicorn.Config(guarded(server.streamable_http_app()), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
elif __name__ == "__main__":
    server.run()
