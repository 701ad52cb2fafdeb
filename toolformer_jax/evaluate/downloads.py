"""The public benchmarks, from their publishers. A folder appears only once all of it has been checked."""

import hashlib
import http.client
import shutil
import tarfile
import tempfile
import urllib.request
import zipfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

import fsspec

from toolformer_jax.data import files, progress
from toolformer_jax.errors import UserError, settings, suggestion
from toolformer_jax.evaluate import tasks

CATALOGUE = Path(__file__).with_name("downloads.yaml")

_RECEIPT = ".source.json"
_ARCHIVES = {".zip": "zip", ".tar.gz": "tar"}
_TIMEOUT = 60  # Seconds of silence.


@settings
class Source:
    """A data set's entry in the catalogue."""

    url: str
    sha256: str | None = None
    licence: str
    credit: str
    files: dict[str, str | None]

    @property
    def is_folder(self) -> bool:
        """Whether each of `files` is fetched from under `url`, and comes with its own checksum."""
        return self.url.endswith("/")


def sources(names: Iterable[str] = ()) -> dict[str, Source]:
    """Returns the named data sets, or all. A task's name stands for its data set."""
    known = files.validate(dict[str, Source], files.read_yaml(CATALOGUE, as_text=True), CATALOGUE)
    chosen = [tasks.PATHS.get(name, name).partition("/")[0] for name in names]
    if unknown := next((name for name in chosen if name not in known), None):
        raise UserError(f"unknown data set {unknown!r}; {suggestion(unknown, known)}")
    return {name: known[name] for name in chosen or known}


def download(name: str, data_dir: str | Path) -> Path:
    """Downloads a benchmark from its publisher. One that is there already is checked, and never replaced.

    Args:
        name: The name of a data set, or of a task that reads it.
        data_dir: The local folder that holds a folder for each data set.

    Returns:
        The data set's folder.
    """
    [(name, source)] = sources([name]).items()
    if files.is_url(data_dir):
        raise UserError(f"{data_dir}: download to a local folder, and copy it from there")
    folder = files.user_path(data_dir).resolve() / name
    if folder.exists():
        _check_existing(folder, source)
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{name}.", dir=folder.parent) as scratch:
        fetched, staged = Path(scratch, PurePosixPath(source.url).name), Path(scratch, name)
        if source.is_folder:
            for path, digest in source.files.items():
                _fetch(source.url + path, staged / path, digest)
        else:
            _fetch(source.url, fetched, source.sha256)
        try:
            if not source.is_folder:
                _unpack(source, fetched, staged)
            for task, path in tasks.PATHS.items():
                if path.startswith(f"{name}/"):
                    tasks.load_task(task, f"{scratch}/{path}")
        except (UserError, zipfile.BadZipFile, tarfile.TarError) as error:
            raise UserError(f"{source.url} is not what it should be: {error}") from None
        sums = {
            p.relative_to(staged).as_posix(): _sha256(p) for p in sorted(staged.rglob("*")) if p.is_file()
        }
        about = {"url": source.url, "licence": source.licence, "credit": source.credit}
        files.write_stored(staged / _RECEIPT, about | {"sha256": sums})
        staged.rename(folder)
    return folder


def _check_existing(folder: Path, source: Source) -> None:
    remedy = f"move {folder} away to download it again"
    if (folder / _RECEIPT).exists():
        expected = files.read_stored(folder / _RECEIPT)["sha256"]
    elif source.is_folder:
        expected = source.files
    elif source.sha256 and not any(source.files.values()):
        expected = dict.fromkeys(source.files, source.sha256)
    else:
        raise UserError(f"{folder} was not made by this command, and cannot be checked; {remedy}")
    for path, digest in expected.items():
        if not (folder / path).is_file() or _sha256(folder / path) != digest:
            raise UserError(f"{folder / path} is missing or is not the published file; {remedy}")


def _fetch(url: str, target: Path, sha256: str | None) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT) as response, target.open("wb") as file:
            with progress.bar(target.name, response.length, "B") as bar:
                bar.unit_scale = True
                while block := response.read(1 << 20):
                    bar.update(file.write(block))
            if response.length:
                raise UserError(f"{url}: the connection closed with {response.length:,} bytes to go")
    except (OSError, http.client.HTTPException) as error:
        raise UserError(f"{url}: {error}") from None
    if sha256 and (found := _sha256(target)) != sha256:
        raise UserError(f"{url}: its SHA-256 is {found}, not {sha256}; nothing was kept")


def _unpack(source: Source, fetched: Path, folder: Path) -> None:
    kind = next((kind for suffix, kind in _ARCHIVES.items() if fetched.name.endswith(suffix)), None)
    if kind is None:
        folder.mkdir()
        fetched.rename(folder / next(iter(source.files)))
        return
    archive = fsspec.filesystem(kind, fo=str(fetched), skip_instance_cache=True)
    for path, pattern in source.files.items():
        if not (members := archive.glob(pattern)):
            raise UserError(f"it holds no {pattern}")
        for member in members:
            # An archive's own paths never decide where a file goes.
            target = folder / path / PurePosixPath(member).name if path.endswith("/") else folder / path
            target.parent.mkdir(parents=True, exist_ok=True)
            with archive.open(member) as packed, target.open("wb") as file:
                shutil.copyfileobj(packed, file)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
