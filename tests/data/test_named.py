import gzip
import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from capsnet.data import _download
from capsnet.data._catalogue import NAMED_SETS, RemoteFile
from capsnet.data._open import open_source
from capsnet.errors import InputError
from tests.formats.samples import cifar_bytes, idx_bytes, pixels, tar_bytes, write

IMAGES = {"mnist": pixels(3, 4, 4, seed=1), "fashion-mnist": pixels(3, 4, 4, seed=2)}
IMAGES["cifar10"] = pixels(5, 3, 32, 32)
BATCHES = {
    f"data_batch_{i + 1}.bin": cifar_bytes([x], [i]) for i, x in enumerate(IMAGES["cifar10"])
}
BATCHES["test_batch.bin"] = BATCHES["data_batch_1.bin"]


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def idx_files(name):
    labels = np.array([9, 0, 3], np.uint8)
    return {
        f"{part}-{kind}-ubyte": idx_bytes(array)
        for part in ("train", "t10k")
        for kind, array in (("images-idx3", IMAGES[name]), ("labels-idx1", labels))
    }


OFFICIAL = {
    name: {f"{file}.gz": gzip.compress(content) for file, content in idx_files(name).items()}
    for name in ("mnist", "fashion-mnist")
}
OFFICIAL["cifar10"] = {"cifar-10-binary.tar.gz": tar_bytes(BATCHES)}


def change(name, **fields):
    NAMED_SETS[name] = replace(NAMED_SETS[name], **fields)


def is_set(source, name):
    return source.name == name and np.array_equal(source.train.x.ravel(), IMAGES[name].ravel())


@pytest.fixture(autouse=True)
def tiny_official_sets(no_official_sources):
    for name, files in OFFICIAL.items():
        assert [file.name for file in NAMED_SETS[name].files] == list(files)
        remote = tuple(RemoteFile(file, len(data), sha256(data)) for file, data in files.items())
        change(name, files=remote)
    for name in ("mnist", "fashion-mnist"):
        hashes = map(sha256, idx_files(name).values())
        change(name, idx_sha256=dict(zip(NAMED_SETS[name].idx_sha256, hashes, strict=True)))
    change("cifar10", rows=(5, 1))


class Mirror(BaseHTTPRequestHandler):
    """Serves /BEHAVIOUR/SET/FILE."""

    def do_GET(self):
        self.server.requests.append(self.path)
        _, behaviour, name, file = self.path.split("/")
        content = OFFICIAL[name][file]
        if behaviour == "silent":
            self.server.finished.wait()
        elif behaviour == "missing" or (behaviour == "partial" and "t10k" in file):
            self.send_error(404)
        elif behaviour == "moved":
            self.send_response(302)
            self.send_header("Location", f"/good/{name}/{file}")
            self.end_headers()
        else:
            self.send_response(200)
            self.end_headers()
            bad = {"cut": content[:9], "wrong": content[::-1], "long": content + b"!"}
            self.wfile.write(bad.get(behaviour, content))

    def log_message(self, *args):
        pass


@pytest.fixture
def serve():
    """`serve(name, *behaviours)` gives a set those local mirrors, and returns the requests."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.requests, server.finished = [], threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def set_mirrors(name, *behaviours):
            address = f"http://127.0.0.1:{server.server_port}"
            change(name, mirrors=tuple(f"{address}/{each}/{name}/" for each in behaviours))
            return server.requests

        yield set_mirrors
        server.finished.set()
        server.shutdown()


@pytest.mark.parametrize("name", OFFICIAL)
def test_a_set_is_downloaded_once(tmp_path, serve, capsys, name):
    requests = serve(name, "good")
    assert is_set(open_source(name), name)
    assert is_set(open_source(name), name)
    assert len(requests) == len(OFFICIAL[name])
    cached = {
        path.name: path.read_bytes() for path in (tmp_path / "cache/capsnet" / name).iterdir()
    }
    assert cached == OFFICIAL[name]
    out, err = capsys.readouterr()
    assert out == ""
    assert "Downloading" in err


def test_bad_mirrors_are_passed_over(serve):
    serve("mnist", "missing", "wrong", "cut", "moved")
    assert is_set(open_source("mnist"), "mnist")


@pytest.mark.parametrize(
    ("behaviour", "cause"),
    [
        ("missing", "404"),
        ("cut", "ended after 9 of"),
        ("wrong", "SHA-256"),
        ("long", "SHA-256"),
        ("silent", "timed out"),
    ],
)
def test_a_failed_download_says_what_to_put_where(tmp_path, serve, monkeypatch, behaviour, cause):
    if behaviour == "silent":
        monkeypatch.setattr(_download, "TIMEOUT_SECONDS", 0.1)
    serve("mnist", behaviour)
    with pytest.raises(InputError, match=cause) as caught:
        open_source("mnist")
    for wanted in (*OFFICIAL["mnist"], str(tmp_path / "cache/capsnet/mnist"), "CAPSNET_DATA"):
        assert wanted in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_a_second_try_fetches_only_what_is_missing(serve):
    serve("mnist", "partial")
    with pytest.raises(InputError, match="404"):
        open_source("mnist")
    requests = serve("mnist", "good")
    requests.clear()
    assert is_set(open_source("mnist"), "mnist")
    assert ["t10k" in path for path in requests] == [True, True]


def test_a_cache_that_cannot_be_written_is_named(tmp_path, serve):
    (tmp_path / "cache").write_text("a file")
    serve("mnist", "good")
    with pytest.raises(InputError, match=r"cannot write.*XDG_CACHE_HOME"):
        open_source("mnist")


@pytest.mark.parametrize("subfolder", ["", "mnist", "MNIST/raw"])
def test_capsnet_data_is_the_folder_or_its_parent(tmp_path, monkeypatch, subfolder):
    write(tmp_path / "data" / subfolder, idx_files("mnist"))
    monkeypatch.setenv("CAPSNET_DATA", str(tmp_path / "data"))
    assert is_set(open_source("mnist"), "mnist")


def test_the_cache_is_under_home_by_default(tmp_path, monkeypatch):
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(tmp_path))
    write(tmp_path / ".cache/capsnet/mnist", OFFICIAL["mnist"])
    assert is_set(open_source("mnist"), "mnist")


def test_mnist_is_never_taken_for_fashion_mnist(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPSNET_DATA", str(write(tmp_path / "data", OFFICIAL["mnist"])))
    change("fashion-mnist", debian_folder=tmp_path / "debian")
    with pytest.raises(InputError, match="apt install dataset-fashion-mnist"):
        open_source("fashion-mnist")
    recompressed = {
        f"{name}.gz": gzip.compress(data, 1) for name, data in idx_files("fashion-mnist").items()
    }
    write(tmp_path / "debian", recompressed)
    fashion, mnist = open_source("fashion-mnist"), open_source("mnist")
    assert is_set(fashion, "fashion-mnist")
    assert fashion.class_names[fashion.train.y[0]] == "Ankle boot"
    assert mnist.class_names[mnist.train.y[0]] == "9"


def test_a_changed_file_does_not_pass_as_official(tmp_path, monkeypatch):
    changed = {"t10k-images-idx3-ubyte": idx_bytes(pixels(3, 4, 4))}
    monkeypatch.setenv("CAPSNET_DATA", str(write(tmp_path, idx_files("mnist") | changed)))
    with pytest.raises(InputError, match=r"t10k-images-idx3-ubyte is not the official mnist"):
        open_source("mnist")


def test_only_the_whole_of_cifar_passes_by_name(tmp_path, monkeypatch):
    folder = tmp_path / "cifar-10-batches-bin"
    monkeypatch.setenv("CAPSNET_DATA", str(tmp_path))
    write(folder, {"data_batch_1.bin": BATCHES["data_batch_1.bin"]})
    with pytest.raises(InputError, match="does not hold all of cifar10"):
        open_source("cifar10")
    write(folder, BATCHES)
    assert is_set(open_source("cifar10"), "cifar10")
    write(folder, {"test_batch.bin": BATCHES["test_batch.bin"] * 2})
    with pytest.raises(InputError, match="5 training and 2 test images"):
        open_source("cifar10")
