"""Claiming a folder, and knowing a model by its files."""

import shutil

import pytest

from toolformer_jax.data import claim, files, migration, model_files
from toolformer_jax.errors import UserError

from conftest import FIXTURES


def test_settings_bind_a_folder_once_it_holds_work(tmp_path):
    def enter(size):
        with claim.claimed(tmp_path, "mine.json", {"size": size, "pair": (1, 2)}):
            return files.read_stored(tmp_path / "mine.json")["size"]

    assert enter(1) == 1
    (tmp_path / "log").touch()
    assert enter(2) == 2
    (tmp_path / "log").write_text("work")
    with pytest.raises(UserError, match="size has changed from 2 to 3"):
        enter(3)
    assert enter(2) == 2


def test_a_strangers_folder_is_left_as_it_was(tmp_path):
    (tmp_path / "notes.txt").write_text("theirs")
    with pytest.raises(UserError, match="other files"), claim.claimed(tmp_path, "mine.json", {}):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_model_is_known_by_its_files_wherever_they_lie(tmp_path):
    copy = shutil.copytree(FIXTURES / "gptj", tmp_path / "model")
    (copy / "README.md").write_text("A model.")
    digest = model_files.model_digest(FIXTURES / "gptj")
    assert model_files.model_digest(copy) == model_files.model_digest(tmp_path) == digest
    # The first release's tools digested every file in the folder.
    assert (
        migration.tool_source(f"index{digest}", str(copy)) == f"index{files.digest(sorted(copy.iterdir()))}"
    )
    (copy / "model.safetensors").write_bytes((copy / "model.safetensors").read_bytes()[:-1] + b"?")
    assert model_files.model_digest(copy) not in (digest, None)
    assert (
        model_files.model_digest("someone/model") is model_files.model_digest("http://127.0.0.1/v1") is None
    )


@pytest.mark.parametrize("name", ["model.safetensors", "config.json", "tokenizer.json"])
def test_a_model_with_a_file_cut_short_or_missing_is_not_whole(name, tmp_path):
    copy = shutil.copytree(FIXTURES / "gptj", tmp_path / "model")
    assert model_files.is_whole(copy)
    whole = (copy / name).read_bytes()
    for length in (len(whole) - 2, 100, 5, 0):
        (copy / name).write_bytes(whole[:length])
        assert not model_files.is_whole(copy)
    (copy / name).unlink()
    assert not model_files.is_whole(copy)
