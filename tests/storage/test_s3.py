"""Arrow's real S3 client, against a small loopback server."""

import io
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from dynamictrf.errors import UserError
from dynamictrf.storage.folder import Folder
from dynamictrf.storage.merging import MERGE_AT
from tests.storage.test_merging import Buyer


def unchunked(stream):
    body = b""
    while size := int(stream.readline().partition(b";")[0], 16):
        body += stream.read(size + 2)[:-2]
    while stream.readline().strip():  # the trailers
        pass
    return body


class Bucket(BaseHTTPRequestHandler):
    """Serves one bucket, directly or as a proxy. `server.refuse(method, key)` gives a status."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_any(self):
        url, objects = urlsplit(self.path), self.server.objects
        key, query = unquote(url.path).removeprefix("/bucket").lstrip("/"), parse_qs(url.query)
        body = self.read_body()
        self.server.hosts.add(url.netloc)
        if status := self.server.refuse(self.command, key):
            return self.answer(status)
        if self.command == "PUT":
            objects[key] = body
            return self.answer(200)
        if self.command == "DELETE":
            objects.pop(key, None)
            return self.answer(204)
        if "list-type" in query:
            return self.answer(200, self.listing(query["prefix"][0], "delimiter" in query))
        return self.answer(200, objects[key]) if key in objects else self.answer(404)

    do_GET = do_HEAD = do_PUT = do_DELETE = handle_any

    def read_body(self):
        if self.headers.get("Transfer-Encoding") == "chunked":
            body = unchunked(self.rfile)
        else:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        signed = "aws-chunked" in self.headers.get("Content-Encoding", "")
        return unchunked(io.BytesIO(body)) if signed else body

    def listing(self, prefix, shallow):
        entries = set()
        for key, data in list(self.server.objects.items()):
            name, slash, _ = key.removeprefix(prefix).partition("/")
            if key.startswith(prefix) and shallow and slash:
                entries.add(f"<CommonPrefixes><Prefix>{prefix}{name}/</Prefix></CommonPrefixes>")
            elif key.startswith(prefix):
                entries.add(f"<Contents><Key>{key}</Key><Size>{len(data)}</Size></Contents>")
        return f"<ListBucketResult>{''.join(sorted(entries))}</ListBucketResult>".encode()

    def answer(self, status, body=b""):
        if span := body and self.headers.get("Range"):
            first, last = map(int, span.removeprefix("bytes=").split("-"))
            status, body = 206, body[first : last + 1]
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def s3(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.objects, server.hosts, server.refuse = {}, set(), lambda method, key: None
        server.address = f"127.0.0.1:{server.server_port}"
        for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{server.address}")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"):
            monkeypatch.setenv(name, "test")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_delete_succeeds_though_the_folders_marker_is_refused(s3):
    folder = Folder.at("s3://bucket/store")
    for name in "ab":
        folder.write(name, b"1")
    s3.refuse = lambda method, key: method == "PUT" and 400
    folder.delete("a")
    s3.refuse = lambda method, key: method == "DELETE" and 403
    with pytest.raises(OSError):
        folder.delete("b")
    assert folder.names() == ["b"]


@pytest.mark.slow
def test_a_stalled_write_is_waited_for(s3):
    s3.refuse = lambda method, key: time.sleep(12 * (method == "PUT"))
    Folder.at("s3://bucket/store").write("a", b"1")
    assert s3.objects == {"store/a": b"1"}


def test_small_files_are_merged_on_s3_whatever_becomes_of_markers(s3):
    s3.refuse = lambda method, key: method == "PUT" and key.endswith("/") and 400
    Buyer("s3://bucket/store").buy(*range(MERGE_AT)).merge()
    assert len(s3.objects) == 2
    Buyer("s3://bucket/store").assert_holds(range(MERGE_AT))


@pytest.mark.parametrize(
    ("variables", "proxied"),
    [
        ({"HTTP_PROXY": "http://{}"}, True),
        ({"all_proxy": "{}"}, True),
        ({"HTTPS_PROXY": "http://{}"}, False),
        ({"HTTP_PROXY": "http://{}", "NO_PROXY": "127.0.0.1"}, False),
    ],
)
def test_the_proxy_variables_are_obeyed(s3, monkeypatch, variables, proxied):
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(s3.address))
    Folder.at("s3://bucket/store").write("a", b"1")
    assert s3.hosts == {s3.address if proxied else ""}  # A proxy is sent the whole URL.


def test_a_proxy_that_the_client_cannot_use_is_named(s3, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://{s3.address}")
    with pytest.raises(UserError, match=r"socks5 proxy.*NO_PROXY"):
        Folder.at("s3://bucket/store")
