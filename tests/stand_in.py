"""Stands in for Google Cloud Storage, with a folder. It has no rename, no appending and no empty folders.

As a script, it runs `toolformer` with the stand-in in place: `python stand_in.py FOLDER train ...`.
"""

import io
import os
import sys
import uuid
from pathlib import Path

import fsspec


class _Upload(io.BytesIO):
    def __init__(self, store, path):
        super().__init__()
        self.store, self.path = store, path

    def close(self):
        if not self.closed:
            self.store.pipe_file(self.path, self.getvalue())
        super().close()


class Store(fsspec.AbstractFileSystem):
    protocol = ("gs", "gcs")
    cachable = False
    folder = None

    def _local(self, path):
        return self.folder / self._strip_protocol(path)

    def info(self, path, **_):
        local, name = self._local(path), self._strip_protocol(path)
        if local.is_file():
            return {
                "name": name,
                "type": "file",
                "size": local.stat().st_size,
                "mtime": local.stat().st_mtime,
            }
        if any(names for _, _, names in os.walk(local)):
            return {"name": name, "type": "directory", "size": 0}
        raise FileNotFoundError(path)

    def ls(self, path, detail=True, **_):
        found = [self.info(path)]
        if found[0]["type"] == "directory":
            names = (f"{found[0]['name']}/{name}" for name in sorted(os.listdir(self._local(path))))  # noqa: PTH208
            found = [info for name in names if (info := self._info_if_there(name))]
        return found if detail else [info["name"] for info in found]

    def _info_if_there(self, path):
        try:
            return self.info(path)
        except FileNotFoundError:
            return None

    def pipe_file(self, path, value, mode="overwrite", **_):
        local, upload = self._local(path), self.folder / uuid.uuid4().hex
        local.parent.mkdir(parents=True, exist_ok=True)
        upload.write_bytes(value)
        (os.link if mode == "create" else os.replace)(upload, local)
        upload.unlink(missing_ok=True)

    def _open(self, path, mode="rb", **_):
        assert mode in ("rb", "wb"), "an object cannot be changed"
        return self._local(path).open("rb") if mode == "rb" else _Upload(self, path)

    def cp_file(self, source, target, **_):
        if self.isfile(source):
            self.pipe_file(target, self.cat_file(source))

    def _rm(self, path):
        if self.isfile(path):
            self._local(path).unlink()

    def mv(self, *_, **__):
        raise AssertionError("an object store has no rename")


def install(folder):
    """For the rest of the process. Google's own clients cannot even be imported after this."""
    sys.modules.update(
        dict.fromkeys(["gcsfs", "google.cloud", "google.auth", "google.api_core", "tensorflow"])
    )
    # Were TensorStore's own driver ever used, it would find a closed port, and look for no credentials.
    os.environ.update(TENSORSTORE_GCS_HTTP_URL="http://127.0.0.1:9", GOOGLE_AUTH_TOKEN_FOR_TESTING="none")
    Store.folder = Path(folder)
    for protocol in Store.protocol:
        fsspec.register_implementation(protocol, Store, clobber=True)

    from orbax.checkpoint._src.path import gcs_utils

    def kvstore(path):
        return {"driver": "file", "path": f"{folder}/{str(path).removeprefix('gs://')}"}

    def write_json(path, text, exclusive=False):
        Store().pipe_file(str(path), text.encode(), "create" if exclusive else "overwrite")

    replaced = {
        "get_kvstore_for_gcs": kvstore,
        "write_json": write_json,
        "is_hierarchical_namespace_enabled": lambda _: False,
    }
    for name, function in replaced.items():
        assert hasattr(gcs_utils, name), f"Orbax no longer has {name}"
        setattr(gcs_utils, name, function)


if __name__ == "__main__":
    install(sys.argv[1])

    from toolformer_jax.cli import main
    from toolformer_jax.data import lock

    lock.TERM_SECONDS = 3
    sys.exit(main(sys.argv[2:]))
