"""Leases. They ask nothing of a file system that a local one lacks, so that is where they are tested."""

import threading

import pytest

from toolformer_jax.data import files, lock
from toolformer_jax.errors import UserError


@pytest.fixture(autouse=True)
def leased(tmp_path, monkeypatch):
    system = files.filesystem(tmp_path)
    monkeypatch.setattr(files, "filesystem", lambda _: system)
    monkeypatch.setattr(files, "is_url", lambda _: True)
    monkeypatch.setattr(lock, "TERM_SECONDS", 1.2)


def test_a_lease_that_is_renewed_keeps_a_second_run_out(tmp_path):
    with lock.locked(tmp_path), pytest.raises(UserError, match="another run"), lock.locked(tmp_path):
        pass
    assert not list(tmp_path.iterdir())


def test_a_dead_runs_lease_is_taken_over(tmp_path):
    (tmp_path / ".lease-9").write_text("dead")
    with lock.locked(tmp_path):
        assert [path.name for path in tmp_path.iterdir()] == [".lease-10"]


def test_a_lease_is_still_renewed_after_any_error(tmp_path, monkeypatch):
    leases, errors = lock._leases, [RuntimeError("the token has expired")]

    def failing_once(folder):
        if errors and threading.current_thread() is not threading.main_thread():
            raise errors.pop()
        return leases(folder)

    monkeypatch.setattr(lock, "_leases", failing_once)
    with lock.locked(tmp_path), pytest.raises(UserError, match="another run"), lock.locked(tmp_path):
        pass
    assert not errors
