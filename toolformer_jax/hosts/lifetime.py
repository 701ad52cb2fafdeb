"""A run's start and end. SIGTERM or an error on one host ends it on all.

Every stage can be killed at any moment, so most just end. Finetuning first saves its steps.
"""

import contextlib
import itertools
import json
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator

import jax

from toolformer_jax import errors
from toolformer_jax.hosts import team
from toolformer_jax.hosts.settings import HostSettings

_SHUTDOWN_SECONDS = 20

_runs = itertools.count()


@contextlib.contextmanager
def joined(settings: HostSettings) -> Iterator[None]:
    """Joins this host to a run. Where there are several, a run that does not finish ends the process."""
    if (settings.coordinator or settings.detect) and not jax.distributed.is_initialized():
        _initialize(settings)
    with _on_sigterm(_stop), _ending_together() if jax.process_count() > 1 else contextlib.nullcontext():
        yield


@contextlib.contextmanager
def saving_first() -> Iterator[Callable[[], bool]]:
    """Holds SIGTERM back until the block ends. All hosts call its function to learn if any had one."""
    received = threading.Event()

    def is_wanted() -> bool:
        return any(team.everyone().gather(received.is_set()))

    with _on_sigterm(received.set):
        yield is_wanted
    if is_wanted():
        _stop()


def _stop() -> None:
    raise errors.Preempted


def _initialize(settings: HostSettings) -> None:
    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM for itself.
    if settings.detect:
        jax.distributed.initialize(shutdown_timeout_seconds=_SHUTDOWN_SECONDS)
        return
    jax.distributed.initialize(
        settings.coordinator,
        settings.count,
        settings.index,
        cluster_detection_method="deactivate",
        coordinator_bind_address=settings.coordinator,  # By default it listens on every interface.
        shutdown_timeout_seconds=_SHUTDOWN_SECONDS,
    )


@contextlib.contextmanager
def _on_sigterm(act: Callable[[], None]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # No other can handle signals.
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: act()))
        yield


@contextlib.contextmanager
def _ending_together() -> Iterator[None]:
    # A thread waits for the end, as this one may be inside a collective that another host has left.
    key, status, message = f"end/{next(_runs)}", 0, ""
    watcher = threading.Thread(target=_exit_on_failure, args=[key], daemon=True)
    watcher.start()
    try:
        yield
        team.everyone().wait()
    except errors.ENDINGS as error:
        status, message = errors.ending(error)
    except Exception:
        status, message = 1, traceback.format_exc()
    with _on_sigterm(lambda: None):
        with contextlib.suppress(jax.errors.JaxRuntimeError, AttributeError):  # Another host has ended it.
            team.store().key_value_set(key, json.dumps([status, f"host {jax.process_index()}: {message}"]))
        watcher.join()


def _exit_on_failure(key: str) -> None:
    status, message = 1, "the coordinator has gone"
    try:
        status, message = team.wait_for(key)
    finally:
        if status:
            print(f"toolformer: {message}", file=sys.stderr, flush=True)
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                jax.distributed.shutdown()  # The coordinator stays until every host has heard.
            os._exit(status)
