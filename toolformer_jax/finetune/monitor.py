"""What a user watches while a model trains: a progress bar, `metrics.jsonl`, TensorBoard and the profiler."""

import contextlib
import time
from collections.abc import Sequence

import jax
import tensorboardX

from toolformer_jax.data import files, progress, storage
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.finetune.checkpoints import History
from toolformer_jax.model import accelerators, flops
from toolformer_jax.model.decoder import Decoder

_FLUSH_SECONDS = 15


class Monitor(contextlib.ExitStack):
    """Follows `history` as it grows. Only the first host writes, but each profiles itself."""

    def __init__(self, run: RunFolder, decoder: Decoder, history: History, steps: int) -> None:
        super().__init__()
        self._run, self._decoder, self._history = run, decoder, history
        self._folder, self._send = self.enter_context(storage.mirrored(run / "tensorboard"))
        # What a killed run logged after its last checkpoint is dropped.
        self._board = tensorboardX.SummaryWriter(
            str(self._folder), purge_step=len(history) + 1, write_to_disk=jax.process_index() == 0
        )
        self._bar = self.enter_context(progress.bar("finetune", steps, "step", len(history)))
        self._profile = contextlib.ExitStack()
        self.callback(self._flush)
        self.callback(self._board.close)
        self.enter_context(self._profile)
        self._flushed = self._stepped = time.monotonic()

    def step_done(self, lengths: Sequence[int]) -> None:
        """Shows the newest entry, given the lengths of the documents in its step."""
        entry, now = dict(self._history[-1]), time.monotonic()
        seconds, self._stepped, step = now - self._stepped, now, entry.pop("step")
        # Timings stay out of the history, which is the same however a run is interrupted.
        rate, mesh = flops.of_training(self._decoder.arch, lengths) / seconds, self._decoder.mesh
        entry |= {"tokens_per_second": sum(lengths) / seconds, "teraflops_per_second": rate / 1e12}
        if device := accelerators.of_device_kind(mesh.devices.flat[0].device_kind):
            entry["mfu"] = rate / (device.peak_flops * mesh.size)
        for name, value in entry.items():
            self._board.add_scalar(name, value, step)
        self._bar.set_postfix(loss=f"{entry['loss']:.3f}", refresh=False)
        self._bar.update()
        if now - self._flushed > _FLUSH_SECONDS:
            self._board.flush()
            self._flush()

    def start_profile(self) -> None:
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0
        self._profile.enter_context(jax.profiler.trace(self._folder, profiler_options=options))

    def stop_profile(self) -> None:
        self._profile.close()

    def _flush(self) -> None:
        if jax.process_index() == 0:
            files.write_stored_lines(self._run / "metrics.jsonl", self._history)
        self._send()
        self._flushed = time.monotonic()
