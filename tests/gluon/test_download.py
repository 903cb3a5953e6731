import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from capsnet.gluon.utils import download

SHA1_OF_ABC = "a9993e364706816aba3e25717850c26c9cd0d89d"  # FIPS 180's example


class Answers(BaseHTTPRequestHandler):
    """Promises three bytes, and sends the next of the server's `answers`: None for a 404."""

    def do_GET(self):
        if (answer := self.server.answers.pop(0)) is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", "3")
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *args):
        pass


@pytest.fixture
def serve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Answers) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def address(*answers):
            server.answers = list(answers)
            return f"http://127.0.0.1:{server.server_port}/words.txt"

        yield address
        server.shutdown()


def test_a_file_is_fetched_only_when_it_is_missing_or_wrong(serve, tmp_path):
    file = tmp_path / "words.txt"
    assert download(serve(None, b"x", b"xyz")) == "words.txt"
    assert download(serve(b"new"), tmp_path) == str(file)
    assert file.read_bytes() == b"xyz"
    download(serve(b"abc"), sha1_hash=SHA1_OF_ABC)
    assert file.read_bytes() == b"abc"
    download(serve(b"new"), overwrite=True)
    assert file.read_bytes() == b"new"
    download(serve(b"abc"), "new/name")
    assert (tmp_path / "new" / "name").read_bytes() == b"abc"


@pytest.mark.parametrize(("answer", "cause"), [(None, "404"), (b"a", "early"), (b"xyz", "SHA-1")])
def test_a_failure_names_its_cause_and_leaves_nothing(serve, tmp_path, answer, cause):
    with pytest.raises(OSError, match=rf"{cause}.*put it at words\.txt"):
        download(serve(answer, b"abc"), sha1_hash=SHA1_OF_ABC, retries=0)
    assert not list(tmp_path.iterdir())
