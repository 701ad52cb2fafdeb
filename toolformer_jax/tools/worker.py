"""Running a tool's code, and the process that it runs in.

A thread could not be stopped, and one `10 ** 10 ** 10` in it would hold the interpreter's lock for ever.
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
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, Self

import cloudpickle

from toolformer_jax.errors import UserError
from toolformer_jax.tools import sources
from toolformer_jax.tools.settings import ToolSettings

FAILED, TIMED_OUT, CUT = "failed", "timed_out", "cut"

_GRACE_SECONDS = 2  # After its timeout, for a worker whose parent is no longer there to stop it.
_START = "import sys; sys.path[:] = sys.argv[2:]; import {0} as w; w.serve(int(sys.argv[1]))"

Arguments = dict[str, Any]


class Outcome(NamedTuple):
    result: str = ""  # One line. Empty where there is none.
    fault: str | None = None
    reason: str = ""


class Batched(abc.ABC):
    """A tool that is a model."""

    @abc.abstractmethod
    def load(self) -> None:
        """Runs once, with no time limit."""

    @abc.abstractmethod
    def many(self, calls: Sequence[Arguments]) -> Iterator[tuple[int, str | None]]:
        """Each call's index and result, as it is ready. A result does not depend on the other calls."""

    def one(self, arguments: Arguments) -> str | None:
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


Routine = Callable[..., Any] | Batched


def prepared(routine: Routine) -> Routine:
    return routine.loaded if isinstance(routine, Batched) else routine


def execute(routine: Routine, calls: Sequence[Arguments], most: int) -> Iterator[tuple[int | None, Outcome]]:
    """Each call's index and outcome. An error ends them, with no index."""
    try:
        each = enumerate(_call(routine, arguments) for arguments in calls)
        for index, result in routine.many(calls) if isinstance(routine, Batched) else each:
            line = " ".join(("" if result is None else str(result)).split()).encode(errors="replace").decode()
            cut = Outcome(line[:most].rstrip(), CUT, f"its result has {len(line):,} characters")
            yield index, cut if len(line) > most else Outcome(line)
    except (Exception, SystemExit) as error:
        yield None, Outcome("", FAILED, _one_line(error))


def _call(function: Any, arguments: Arguments) -> Any:
    result = function(**arguments)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def _one_line(error: BaseException) -> str:
    kind = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
    return " ".join(f"{kind}{error}"[:400].split())


class Worker:
    """A process that starts when it is first needed, and again after a call has hung it or ended it."""

    def __init__(self, name: str, routine: Routine, settings: ToolSettings) -> None:
        self._name, self._routine, self._settings = name, routine, settings
        self._stop: weakref.finalize | None = None

    def execute(self, calls: Sequence[Arguments]) -> Iterator[tuple[int | None, Outcome]]:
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
            late = Outcome("", TIMED_OUT, f"it took over {self._settings.timeout:g} s")
            yield None, late if isinstance(error, TimeoutError) else Outcome("", FAILED, "its process ended")

    def _start(self) -> None:
        routine = sources.pickled(self._routine)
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
            self._connection.send((self._settings, routine))
            fault = self._connection.recv()
        except (OSError, EOFError):
            fault = "its process ended"
        if fault:
            self._stop()
            raise UserError(f"{self._name} could not start: {fault}")


def _kill(process: subprocess.Popen) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)  # With any program that the tool has started.
    process.wait()


def serve(descriptor: int) -> None:
    """The worker's side."""
    os.set_inheritable(descriptor, False)
    with contextlib.suppress(OSError, EOFError), Connection(descriptor) as connection:
        settings, pickled = connection.recv()
        try:
            if settings.function:
                sources.load(settings.function)  # A file is not found by the name of its module.
            routine = prepared(pickle.loads(pickled))
        except Exception as error:
            connection.send(_one_line(error))
            return
        connection.send(None)
        while True:
            outcomes = execute(routine, pickle.loads(connection.recv_bytes()), settings.max_characters)
            while True:
                # An alarm that nothing handles ends the process, even while the interpreter is locked.
                signal.setitimer(signal.ITIMER_REAL, settings.timeout + _GRACE_SECONDS)
                outcome = next(outcomes, None)
                signal.setitimer(signal.ITIMER_REAL, 0)
                sys.stdout.flush()
                if outcome is None:
                    break
                connection.send(outcome)
    os._exit(0)  # Whatever threads the tool has left.
