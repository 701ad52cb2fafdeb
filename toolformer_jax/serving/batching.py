"""Lets many threads share one local model."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future

from toolformer_jax.agent.chat import ChatModel, Reply, Request, Write


class SharedModel:
    """A chat model that answers the requests that arrived while it was busy as one batch."""

    def __init__(self, model: ChatModel) -> None:
        self.name, self._model = model.name, model
        self.busy = threading.Lock()
        self._waiting: list[tuple[Request, Future[Reply]]] = []

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Waits for the model, and returns the replies to these requests."""
        mine = [(request, Future[Reply]()) for request in requests]
        self._waiting.extend(mine)
        with self.busy:
            if not all(future.done() for _, future in mine):
                self._answer_waiting()
        return [future.result() for _, future in mine]

    def stream(self, request: Request, write: Write) -> Reply:
        """Waits for the model, and has it to itself for this request."""
        with self.busy:
            return self._model.stream(request, write)

    def _answer_waiting(self) -> None:
        batch = self._waiting[:]
        del self._waiting[: len(batch)]  # Other threads only append.
        try:
            replies = self._model.answer([request for request, _ in batch])
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), reply in zip(batch, replies, strict=True):
                future.set_result(reply)
