"""Running a tool's code, and the process that it runs in.

A thread could not be stopped, and one `10 ** 10 ** 10` in it would hold the interpreter's lock for ever.
The process is started afresh, so a script needs no main guard, and is killed with all that it has started.
"""

import abc
import asyncio
import contextlib
import copy
import functools
import inspect
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any, Self

import cloudpickle

from toolformer_jax.errors import UserError
from toolformer_jax.tools import sources
from toolformer_jax.tools.outcome import FAILED, TIMED_OUT, Outcome, raised
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.signature import Signature

_GRACE_SECONDS = 2  # After its timeout, for a worker whose parent is no longer there to stop it.
_START = "import sys; sys.path[:] = sys.argv[2:]; import {0} as w; w.serve(int(sys.argv[1]))"

Arguments = dict[str, Any]
Render = Callable[[Any], Outcome]  # Takes what a function returned.


class Batched(abc.ABC):
    """A tool that is a model, and so answers many calls faster together than one at a time."""

    @abc.abstractmethod
    def load(self) -> None:
        """Loads the model. It is called once, with no time limit."""

    @abc.abstractmethod
    def many(self, calls: Sequence[Arguments]) -> Iterator[tuple[int, str | None]]:
        """Yields each call's index and result when it is ready. A result must not depend on the others."""

    def one(self, arguments: Arguments) -> str | None:
        """Returns the result of a single call."""
        [(_, result)] = self.loaded.many([arguments])
        return result

    @functools.cached_property
    def loaded(self) -> Self:
        """A copy with the model in it. The original stays small enough to send to another process."""
        loaded = copy.copy(self)
        loaded.load()
        return loaded

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "loaded"}


class Remote(abc.ABC):
    """A function that another program runs. It needs no process here, as waiting for it can be stopped."""

    @abc.abstractmethod
    def signature(self, name: str) -> Signature:
        """Returns its parameters, as that program declares them."""

    @abc.abstractmethod
    def call(self, timeout: float | None, /, **arguments: Any) -> Any:
        """Returns the result, or raises CallError."""

    def __call__(self, /, **arguments: Any) -> Any:
        return self.call(None, **arguments)


Routine = Callable[..., Any] | Batched


def prepared(routine: Routine) -> Routine:
    """Returns the routine with its model loaded, if it has one."""
    return routine.loaded if isinstance(routine, Batched) else routine


def execute(
    routine: Routine, calls: Sequence[Arguments], render: Render
) -> Iterator[tuple[int | None, Outcome]]:
    """Yields each call's index and outcome. An error ends them, and has no index."""
    try:
        each = enumerate(_call(routine, arguments) for arguments in calls)
        for index, result in routine.many(calls) if isinstance(routine, Batched) else each:
            yield index, render(result)
    except (Exception, SystemExit) as error:
        yield None, raised(error)


def _call(function: Any, arguments: Arguments) -> Any:
    result = function(**arguments)
    if not inspect.iscoroutine(result):
        return result
    with ThreadPoolExecutor(1) as thread:  # This thread may have an event loop already, as in a notebook.
        return thread.submit(asyncio.run, result).result()


class Worker:
    """A process that starts when it is first needed, and again after a call has hung it or ended it."""

    def __init__(self, name: str, routine: Routine, render: Render, settings: ToolSettings) -> None:
        self._name, self._code, self._settings = name, (routine, render), settings
        self._stop: weakref.finalize | None = None

    def execute(self, calls: Sequence[Arguments]) -> Iterator[tuple[int | None, Outcome]]:
        """Does what the function `execute` does, in the process and within the timeout."""
        if not (self._stop and self._stop.alive):
            self._start()
        try:
            self._connection.send_bytes(cloudpickle.dumps(calls))
            for _ in calls:
                if not self._connection.poll(self._settings.timeout):
                    raise TimeoutError
                index, outcome = self._connection.recv()
                yield index, outcome
                if index is None:
                    return
        except (OSError, EOFError) as error:
            assert self._stop
            self._stop()
            late = Outcome("", TIMED_OUT, f"it took over {self._settings.timeout:g} s", is_outage=True)
            ended = Outcome("", FAILED, "its process ended", is_outage=True)
            yield None, late if isinstance(error, TimeoutError) else ended

    def _start(self) -> None:
        code = sources.pickled(self._code)
        self._connection, theirs = multiprocessing.Pipe()
        with theirs:
            command = [sys.executable, "-c", _START.format(__name__), str(theirs.fileno()), *sys.path]
            # PyTorch's idle threads would spin on the cores that the language model needs.
            environment = {"OMP_WAIT_POLICY": "PASSIVE", **os.environ}
            # What a tool prints goes to standard error, apart from results.
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=[theirs.fileno()],
                process_group=0,
                env=environment,
            )
        self._stop = weakref.finalize(self, _kill, process)
        try:
            self._connection.send((self._settings, code))
            fault = self._connection.recv()
        except (OSError, EOFError):
            fault = "its process ended"
        if fault:
            self._stop()
            raise UserError(f"{self._name} could not start: {fault}")


def _kill(process: subprocess.Popen) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)  # This ends any program that the tool has started too.
    process.wait()


def serve(descriptor: int) -> None:
    """Runs in the worker: receives the tool, then answers calls until the connection closes."""
    os.set_inheritable(descriptor, False)
    with contextlib.suppress(OSError, EOFError), Connection(descriptor) as connection:
        settings, pickled = connection.recv()
        try:
            if settings.function:
                sources.load(settings.function)  # A file is not found by the name of its module.
            routine, render = pickle.loads(pickled)
            routine = prepared(routine)
        except Exception as error:
            connection.send(raised(error).reason)
            return
        connection.send(None)
        while True:
            outcomes = execute(routine, pickle.loads(connection.recv_bytes()), render)
            while True:
                # An alarm that nothing handles ends the process, even while the interpreter is locked.
                signal.setitimer(signal.ITIMER_REAL, settings.timeout + _GRACE_SECONDS)
                outcome = next(outcomes, None)
                signal.setitimer(signal.ITIMER_REAL, 0)
                sys.stdout.flush()
                if outcome is None:
                    break
                connection.send(outcome)
    os._exit(0)  # This does not wait for threads that the tool has left.
