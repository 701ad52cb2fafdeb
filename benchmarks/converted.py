"""The optional baselines, CTranslate2 and llama.cpp, with models made by their own converters."""

import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Side
from toolformer_jax.data import files, progress


def sides(name: str, model: str, gguf_converter: Path | None) -> Iterator[Side]:
    """Yields those that are installed, in each precision. Converted models are kept in the cache folder."""
    folder = files.cache_folder() / "benchmarks" / name.strip("/").replace("/", "--")
    folder.mkdir(parents=True, exist_ok=True)

    def convert(target: Path, *command: object) -> str:
        if not target.exists():
            partial = target.with_name(f"partial-{target.name}")
            subprocess.run([sys.executable, *map(str, command), partial], check=True, stdout=sys.stderr)
            partial.rename(target)
        return str(target)

    if importlib.util.find_spec("ctranslate2"):
        converter = "-m", "ctranslate2.converters.transformers", "--force", "--quantization", "float32"
        path = convert(folder / "ctranslate2", *converter, "--model", model, "--output_dir")
        for kind in ("float32", "int8"):
            yield Side(f"CTranslate2, {kind}", "ct2", [{"path": path, "kind": kind}])
    else:
        progress.say("CTranslate2 is left out, as it is not installed")
    for kind in ("f32", "f16", "q8_0"):
        target = folder / f"{kind}.gguf"
        if shutil.which("llama-server") and (gguf_converter or target.exists()):
            path = convert(target, gguf_converter, model, "--outtype", kind, "--outfile")
            yield Side(f"llama.cpp, {kind}", "llama", [{"path": path}])
        else:
            progress.say(f"llama.cpp in {kind} is left out: it needs llama-server and --gguf-converter")
