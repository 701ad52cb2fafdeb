"""Starts a server on this machine, and asks it things."""

import contextlib
import json
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Server(NamedTuple):
    """A server that has said that it is ready."""

    port: int
    log: Callable[[], str]  # Returns all that it has printed.

    def post(self, path: str, body: Any) -> str:
        """Returns the whole response to a JSON request."""
        url, headers = f"http://127.0.0.1:{self.port}{path}", {"Content-Type": "application/json"}
        request = urllib.request.Request(url, json.dumps(body).encode(), headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=600) as reply:
            return reply.read().decode()


@contextlib.contextmanager
def started(command: Sequence[str], ready: str, env: Mapping[str, str] | None = None) -> Iterator[Server]:
    """Runs a command, and waits until it prints the pattern `ready`, whose group is its port."""
    with tempfile.NamedTemporaryFile() as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=env)

        def log() -> str:
            return Path(output.name).read_text(errors="replace")

        try:
            while not (found := re.search(ready, log())):
                if process.poll() is not None:
                    raise RuntimeError(f"the server ended:\n{log()[-2000:]}")
                time.sleep(0.2)
            yield Server(int(found[1]), log)
        finally:
            process.kill()
            process.wait()
