"""`toolformer data`, against a server on this machine."""

import hashlib
import http.server
import io
import re
import tarfile
import threading
import zipfile

import pytest
import yaml

import toolformer_jax as api
from toolformer_jax.cli import main
from toolformer_jax.evaluate import downloads, tasks

from samples import FILES

PUBLISHED = yaml.safe_load(downloads.CATALOGUE.read_bytes())
INSIDE = {"lama": "data", "mlqa": "MLQA_V1", "triviaqa": "triviaqa-unfiltered"}


def content(name, url):
    """The samples of a data set, packed as its publisher packs it."""
    own = {path.partition("/")[2]: data for path, data in FILES.items() if path.startswith(f"{name}/")}
    if name not in INSIDE:
        return next(iter(own.values()), b"not read")
    members = {f"{INSIDE[name]}/{path}": data for path, data in own.items()} | {"README": b"not wanted"}
    packed = io.BytesIO()
    if url.endswith(".zip"):
        with zipfile.ZipFile(packed, "w") as archive:
            for path, data in members.items():
                archive.writestr(path, data)
    else:
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for path, data in members.items():
                member = tarfile.TarInfo(path)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


class Publisher(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path[1:] if self.path.startswith("/bfcl/") else self.path.split("/")[1]
        self.server.asked.append(name)
        if name not in self.server.served:
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Length", len(self.server.served[name]) + self.server.withheld)
        self.end_headers()
        return self.wfile.write(self.server.served[name])

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path_factory, monkeypatch):
    """The real catalogue, with this server's addresses and the checksums of its samples."""
    with http.server.HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.served = {name: content(name, source["url"]) for name, source in PUBLISHED.items()}
        del server.served["bfcl"]
        server.served |= {f"bfcl/{path}": FILES[f"bfcl/{path}"] for path in PUBLISHED["bfcl"]["files"]}
        server.asked, server.withheld = [], 0
        catalogue = {
            name: source
            | {"url": f"http://127.0.0.1:{server.server_port}/{name}/{source['url'].rpartition('/')[2]}"}
            | ({"sha256": hashlib.sha256(server.served[name]).hexdigest()} if "sha256" in source else {})
            for name, source in PUBLISHED.items()
        }
        catalogue["bfcl"]["files"] = {
            path: hashlib.sha256(FILES[f"bfcl/{path}"]).hexdigest() for path in PUBLISHED["bfcl"]["files"]
        }
        path = tmp_path_factory.mktemp("catalogue") / "downloads.yaml"
        path.write_text(yaml.safe_dump(catalogue))
        monkeypatch.setattr(downloads, "CATALOGUE", path)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_every_task_finds_its_download_and_licences_are_stated(server, tmp_path, capsys):
    assert main(["data", "--output", str(tmp_path)]) == 0
    assert capsys.readouterr().out.count("Licence: ") == len(PUBLISHED)
    assert all(
        api.load_task(name, None, str(tmp_path)).problems for name in tasks.PATHS.keys() - {"wikitext"}
    )
    assert (tmp_path / tasks.PATHS["wikitext"]).is_file()
    assert not list(tmp_path.rglob("README"))
    assert main(["data", "--output", str(tmp_path)]) == main(["data", "--list"]) == 0
    assert sorted(server.asked) == sorted(server.served)  # Once each.


@pytest.mark.parametrize(
    ("name", "served", "withheld", "message"),
    [
        ("svamp", b"[]", 0, "its SHA-256 is"),
        ("templama", b"<html>Sign in</html>", 0, "is not what it should be"),
        ("lama", b"<html>Sign in</html>", 0, "is not what it should be"),
        ("templama", FILES["templama/test.json"], 9, "9 bytes to go"),
        ("nq-open", None, 0, "404"),
    ],
    ids=range(5),
)
def test_a_bad_download_leaves_nothing(name, served, withheld, message, server, tmp_path, refused):
    server.served, server.withheld = {name: served} if served else {}, withheld
    assert message in refused("data", name, "--output", tmp_path)
    assert not list(tmp_path.iterdir())


def test_one_bad_file_of_several_leaves_nothing(server, tmp_path, refused):
    server.served["bfcl/possible_answer/BFCL_v4_parallel.json"] += b"\n"
    assert "parallel.json: its SHA-256 is" in refused("data", "bfcl_simple", "--output", tmp_path)
    assert not list(tmp_path.iterdir())


def test_one_failure_does_not_stop_the_rest(server, tmp_path, capsys):
    del server.served["asdiv"]
    assert main(["data", "asdiv", "nq", "--output", str(tmp_path)]) == 1
    assert capsys.readouterr().err.endswith("not downloaded: asdiv\n")
    assert [path.name for path in tmp_path.iterdir()] == ["nq-open"]


def test_a_changed_file_is_named_and_kept(tmp_path, refused):
    path = downloads.download("lama", tmp_path) / "TREx" / "P19.jsonl"
    path.write_text("mine")
    assert "P19.jsonl is missing or is not the published file" in refused(
        "data", "lama", "--output", tmp_path
    )
    assert path.read_text() == "mine"
    assert "did you mean 'svamp'" in refused("data", "svmap", "--output", tmp_path)


def test_addresses_are_secure_and_pinned():
    for source in PUBLISHED.values():
        assert source["url"].startswith("https://")
        if re.search("github|huggingface", source["url"]):
            assert re.search("/[0-9a-f]{40}/", source["url"])


@pytest.mark.parametrize("name", ["asdiv", "mawps", "webquestions", "nq-open", "gsm8k"])
def test_the_checksums_are_those_of_the_real_files(name, data_dir):
    with open(f"{data_dir}/{name}/{next(iter(PUBLISHED[name]['files']))}", "rb") as file:  # noqa: PTH123
        assert hashlib.file_digest(file, "sha256").hexdigest() == PUBLISHED[name]["sha256"]
