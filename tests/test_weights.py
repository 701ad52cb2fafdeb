"""Weights in and out: every layout of files, what a host reads and holds, and the hub."""

import dataclasses
import fnmatch
import json
import os
import pickle
import shutil
import subprocess
import sys
import tracemalloc
import zipfile

import huggingface_hub
import jax
import numpy as np
import pytest
from safetensors.numpy import load_file

import toolformer_jax as api
from toolformer_jax.data import model_files
from toolformer_jax.model import architecture, families, loading, tensor_files

from conftest import FIXTURES, load

GPTJ = FIXTURES / "gptj"


def without_weights(folder, source=GPTJ):
    return shutil.copytree(source, folder, ignore=shutil.ignore_patterns("*.safetensors", "*.npz"))


def assert_same(params, expected):
    jax.tree.map(np.testing.assert_array_equal, params, expected)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("layout", ["zip", "legacy", "sharded"])
def test_pytorch_files_give_what_pytorch_reads(layout, dtype, tmp_path):
    torch = pytest.importorskip("torch")
    state = {
        name: torch.tensor(x).to(getattr(torch, dtype))
        for name, x in load_file(GPTJ / "model.safetensors").items()
    }
    # What real files hold too: buffers, parameters, and tensors that are views of a larger storage.
    head, bias = state["lm_head.weight"], state["lm_head.bias"]
    state["transformer.h.0.attn.bias"] = torch.ones(1, 1, 4, 4, dtype=torch.bool)
    state["transformer.h.0.attn.masked_bias"] = torch.tensor(-1e9)
    state["lm_head.weight"] = torch.nn.Parameter(head.T.contiguous().T)
    state["lm_head.bias"] = torch.cat([bias + 1, bias])[len(bias) :]
    folder = without_weights(tmp_path / "model")
    if layout == "sharded":
        shards = {name: f"pytorch_model-{n % 3}.bin" for n, name in enumerate(state)}
        for shard in set(shards.values()):
            torch.save({name: x for name, x in state.items() if shards[name] == shard}, folder / shard)
        (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": shards}))
    else:
        torch.save(state, folder / "pytorch_model.bin", _use_new_zipfile_serialization=layout == "zip")

    api.save_model(load(folder, fsdp=2, tensor=2), tmp_path / "saved")
    saved = load_file(tmp_path / "saved" / "model.safetensors")
    assert saved.keys() == load_file(GPTJ / "model.safetensors").keys()
    for name, x in saved.items():
        np.testing.assert_array_equal(x, state[name].detach().float())


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_truncated_pytorch_file_is_named(is_zip, tmp_path, refused):
    torch = pytest.importorskip("torch")
    path = without_weights(tmp_path / "model") / "pytorch_model.bin"
    state = {name: torch.tensor(x) for name, x in load_file(GPTJ / "model.safetensors").items()}
    torch.save(state, path, _use_new_zipfile_serialization=is_zip)
    whole = path.read_bytes()
    for size in (0, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        assert "pytorch_model.bin" in refused("generate", "--model", path.parent, "Hello")


@pytest.mark.parametrize("is_zip", [True, False])
def test_pickled_code_is_not_run(is_zip, tmp_path, refused):
    class Copies:
        def __reduce__(self):
            return shutil.copyfile, (str(GPTJ / "config.json"), str(tmp_path / "ran"))

    path, pickled = without_weights(tmp_path / "model") / "pytorch_model.bin", pickle.dumps({"x": Copies()})
    path.write_bytes(pickled)
    if is_zip:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("archive/data.pkl", pickled)
    assert "it names shutil.copyfile" in refused("generate", "--model", path.parent, "Hello")
    assert not (tmp_path / "ran").exists()


def test_shards_are_bounded_and_load_again(model, tmp_path):
    whole = load_file(model.folder / "model.safetensors")
    limit = max(x.nbytes for x in whole.values())
    api.save_model(load(model.arch.family, fsdp=2, tensor=2), tmp_path / "saved", limit)
    api.export_model(model.folder, tmp_path / "exported", limit)
    for folder in (tmp_path / "saved", tmp_path / "exported"):
        shards = [load_file(path) for path in model_files.weight_files(folder)]
        assert len(shards) > 1
        assert all(sum(x.nbytes for x in shard.values()) <= limit for shard in shards)
        np.testing.assert_equal({name: x for shard in shards for name, x in shard.items()}, whole)
        assert_same(load(folder).params, model.params)


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o077, 0o600), (0o002, 0o664)])
def test_every_file_of_an_export_follows_the_umask(umask, mode, tmp_path):
    usual = os.umask(umask)
    try:
        api.export_model(GPTJ, tmp_path, 30_000)
    finally:
        os.umask(usual)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {mode}


def test_the_end_tokens_are_those_of_both_configurations(tmp_path):
    folder = shutil.copytree(GPTJ, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"eos_token_id": [0, 501]}))
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": 7}))
    tokenizer = load(folder).tokenizer
    assert (tokenizer.eos, tokenizer.ends, tokenizer.size) == (0, {0, 7, 501}, 502)


def test_the_trigger_travels_with_the_model(gptj, tmp_path, refused):
    assert gptj.trigger is None
    api.save_model(dataclasses.replace(gptj, trigger=np.float32(0.25)), tmp_path / "saved")
    api.export_model(tmp_path / "saved", tmp_path / "exported")
    exported = load(tmp_path / "exported")
    assert exported.trigger == 0.25
    api.save_model(dataclasses.replace(exported, trigger=None), tmp_path / "without")
    assert load(tmp_path / "without").trigger is None

    path = tmp_path / "saved" / "config.json"
    for wrong in (1.5, -0.1, "0.5", True):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"toolformer_trigger": wrong}))
        assert "must be a probability" in refused("generate", "--model", path.parent, "Hello")


def test_only_the_shards_of_the_index_count(gptj, tmp_path, refused):
    api.save_model(gptj, tmp_path, 30_000)
    (tmp_path / "model-of-an-earlier-save.safetensors").write_bytes(b"stale")
    assert_same(load(tmp_path).params, gptj.params)
    lost = model_files.weight_files(tmp_path)[1]
    lost.unlink()
    assert f"lacks {lost.name}" in refused("generate", "--model", tmp_path, "Hello")
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"x": "../other"}}))
    assert "not a file beside it" in refused("generate", "--model", tmp_path, "Hello")


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """A GPT-J of 100 MB, in which no tensor is over 4 MB."""
    from benchmarks import workloads

    folder = tmp_path_factory.mktemp("deep")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(workloads.SHAPES, "deep", workloads.SHAPES["gptj-tiny"] | {"n_layer": 8, "n_embd": 512})
        workloads.write_random_gptj("deep", ["a text"], folder)
    return folder


def test_only_slices_are_copied_from_the_files(deep, monkeypatch):
    copied, make = [], jax.make_array_from_callback

    def recording(shape, sharding, read):
        def recorded(index):
            x = read(index)
            assert x.flags.owndata
            copied.append((x.size, np.prod(shape)) if x.ndim == 2 else None)
            return x

        return make(shape, sharding, recorded)

    monkeypatch.setattr(jax, "make_array_from_callback", recording)
    load(deep, fsdp=4, tensor=2)
    assert sum(map(bool, copied)) == 8 * (6 * 8 + 2)
    assert all(8 * size == whole for size, whole in filter(None, copied))


def test_writing_holds_one_shard_at_a_time(deep, tmp_path):
    model = load(deep, fsdp=4)
    for write in (
        lambda: api.save_model(model, tmp_path / "saved", 8 << 20),
        lambda: api.export_model(deep, tmp_path / "exported", 8 << 20),
    ):
        tracemalloc.start()
        write()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert 4 << 20 < peak < 24 << 20


@pytest.mark.slow
def test_a_pytorch_file_of_gptjs_width_is_exported_in_the_memory_of_a_shard(tmp_path):
    """Twelve of its layers in float16: 5.7 GB, which is past the limit of a zip file's plain offsets."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    config, folder = transformers.GPTJConfig(n_layer=12), without_weights(tmp_path / "model")
    assert families.from_transformers(config.to_dict() | {"n_layer": 28}) == families.from_transformers(
        architecture.GPTJ_6B
    )
    config.save_pretrained(folder)
    with torch.device("meta"):
        state = transformers.GPTJForCausalLM(config).state_dict()
    for n, (name, x) in enumerate(state.items()):  # Zeros take no memory until they are written to.
        state[name] = torch.from_numpy(np.zeros(x.shape, np.float16))
        state[name].view(-1)[-1] = n
    torch.save(state, folder / "pytorch_model.bin")
    script = f"""
import re, sys, pathlib, toolformer_jax
toolformer_jax.export_model({str(folder)!r}, pathlib.Path({str(tmp_path / "out")!r}))
assert "torch" not in sys.modules
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])"""
    try:
        peak = 1024 * int(subprocess.check_output([sys.executable, "-c", script]))
        print(f"peak: {peak / 1e9:.1f} GB")
        assert peak < 1.5 * tensor_files.SHARD_BYTES
        exported = tensor_files.find_tensors(tmp_path / "out")
        assert [exported[name].map().flat[-1] for name in state] == list(range(len(state)))
    finally:
        shutil.rmtree(tmp_path)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Stands in for the hub's client, with a folder for each branch. Returns the files that were fetched."""
    fetched, errors = [], huggingface_hub.errors

    def snapshot(repository, revision, allow_patterns, local_files_only=False):
        cache = tmp_path / "cache" / (revision or "main")
        if local_files_only and not cache.exists():
            raise errors.LocalEntryNotFoundError("not cached")
        cache.mkdir(parents=True, exist_ok=True)
        for path in [] if local_files_only else (tmp_path / cache.name).iterdir():
            if (
                any(fnmatch.fnmatch(path.name, p) for p in allow_patterns)
                and not (cache / path.name).exists()
            ):
                fetched.append(f"{cache.name}/{path.name}")
                shutil.copy(path, cache)
        return str(cache)

    def download(repository, name, revision):
        if not (tmp_path / (revision or "main") / name).exists():
            raise errors.RemoteEntryNotFoundError.__new__(errors.RemoteEntryNotFoundError)
        return f"{snapshot(repository, revision, [name])}/{name}"

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return fetched


def test_one_format_of_the_named_revision_is_fetched(hub, gptj, tmp_path):
    api.save_model(gptj, tmp_path / "main", 100_000)
    for branch in (tmp_path / "main", without_weights(tmp_path / "float16")):
        for name in ("pytorch_model.bin", "flax_model.msgpack", "tf_model.h5"):
            (branch / name).touch()

    assert loading.find_config("a/gpt-j").arch == gptj.arch
    assert hub == ["main/config.json"]
    folder = loading.find_model("a/gpt-j")
    assert_same(load(folder).params, gptj.params)
    assert all(name.endswith((".json", ".safetensors")) for name in hub)

    hub.clear()
    loading.find_model("a/gpt-j@float16")
    assert hub == ["float16/config.json", "float16/tokenizer.json", "float16/pytorch_model.bin"]

    hub.clear()
    lost = model_files.weight_files(folder)[-1]
    lost.unlink()  # As after an interrupted download.
    loading.find_model("a/gpt-j")
    assert hub == [f"main/{lost.name}"]
