import json
import os
import shutil
from pathlib import Path

import huggingface_hub.constants
import jax
import pytest
from hypothesis import settings

import toolformer_jax as api
from toolformer_jax.cli import main

FIXTURES = Path(__file__).parent / "fixtures"
TEMPLATE = (
    "{% for tool in tools or [] %}{{ tool.function.name }}\n{% endfor %}"
    "{% for m in messages %}{{ m.role }}: {{ m.content }}"
    "{% for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
    "{{ eos_token }}{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)

# Eight devices, for the tests that ask for a mesh. All others run on the first.
jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_num_cpu_devices", 8)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def caches(tmp_path_factory):
    """Caches are shared with the commands that tests start. Only that of models is the user's."""
    os.environ["HF_HOME"] = huggingface_hub.constants.HF_HOME
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own  # Workers compile the same programs.
    folder = os.environ.get("JAX_COMPILATION_CACHE_DIR") or str(shared / "xla")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    os.environ["JAX_PLATFORMS"] = "cpu"
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def load(name, dtype="float32", **mesh):
    source = FIXTURES / name if (FIXTURES / str(name)).is_dir() else name
    return api.load_model(source, dtype, api.MeshSettings(**{"fsdp": 1} | mesh))


@pytest.fixture(scope="session", params=["gpt2", "gptj", "llama"])
def model(request):
    return load(request.param)


@pytest.fixture(scope="session")
def gptj():
    return load("gptj")


@pytest.fixture(scope="session")
def chat_base(tmp_path_factory):
    """The folder of a tiny model with a chat template."""
    folder = shutil.copytree(FIXTURES / "gptj", tmp_path_factory.mktemp("chat") / "base")
    config, tokenizer = json.loads((folder / "config.json").read_text()), load("gptj").tokenizer
    (folder / "config.json").write_text(json.dumps(config | {"n_positions": 1024}))
    named = {"chat_template": TEMPLATE, "eos_token": tokenizer.decode([tokenizer.eos])}
    (folder / "tokenizer_config.json").write_text(json.dumps(named))
    return folder


@pytest.fixture(scope="session")
def data_dir():
    if "TOOLFORMER_DATA" not in os.environ:
        pytest.skip("TOOLFORMER_DATA is not set")
    return os.environ["TOOLFORMER_DATA"]


@pytest.fixture
def refused(capsys):
    """Runs a command that must fail, and returns the one line that says why."""

    def run(*arguments):
        capsys.readouterr()
        assert main([str(argument) for argument in arguments]) == 1
        captured = capsys.readouterr()
        assert captured.out == ""
        assert "Traceback" not in captured.err
        return captured.err.splitlines()[-1]

    return run


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]
