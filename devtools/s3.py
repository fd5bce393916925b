"""MinIO on loopback, and as much of an S3 client as the tests need."""

import hashlib
import hmac
import json
import os
import secrets
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote_plus, urlencode
from xml.etree import ElementTree

from devtools.process import Process
from devtools.server import free_port
from devtools.waiting import PATIENCE_SECONDS

KEY_ID, SECRET_KEY, REGION = "PENSTOCKTEST", "hunter2/hunter2+hunter2", "us-east-1"


class LocalS3:
    """Runs while in a `with` block."""

    secret = json.dumps({"type": "s3", "accessKeyId": KEY_ID, "secretAccessKey": SECRET_KEY})

    def __enter__(self) -> Self:
        self._cleanup = ExitStack()
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="penstock-s3-"))
        self._address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}"
        variables = {"PATH": os.environ["PATH"], "HOME": folder}
        variables |= {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET_KEY}
        # So it opens no second port, and asks nobody for news.
        variables |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
        command = ["minio", "server", "--quiet", "--address", self._address, f"{folder}/data"]
        server = self._cleanup.enter_context(Process(command, variables))
        server.wait_until(self._is_serving, "its first answer")
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def create_bucket(self) -> "Bucket":
        name = f"penstock-{secrets.token_hex(6)}"
        self.ask("PUT", name)
        return Bucket(self, name)

    def ask(self, method: str, path: str, body: bytes = b"", **query: str) -> bytes:
        """Signs the request as AWS Signature Version 4 lays down."""
        path, parameters = quote(f"/{path}"), urlencode(sorted(query.items()), quote_via=quote)
        now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        digest = hashlib.sha256(body).hexdigest()
        headers = {"host": self._address, "x-amz-content-sha256": digest, "x-amz-date": now}
        names, scope = ";".join(headers), [now[:8], REGION, "s3", "aws4_request"]
        lines = [f"{name}:{value}" for name, value in headers.items()]
        request = "\n".join([method, path, parameters, *lines, "", names, digest]).encode()
        signed = ["AWS4-HMAC-SHA256", now, "/".join(scope), hashlib.sha256(request).hexdigest()]
        key = f"AWS4{SECRET_KEY}".encode()
        for part in [*scope, "\n".join(signed)]:
            key = hmac.digest(key, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{'/'.join(scope)},"
            f"SignedHeaders={names},Signature={key.hex()}"
        )
        with closing(HTTPConnection(self._address, timeout=PATIENCE_SECONDS)) as http:
            http.request(method, f"{path}?{parameters}", body, headers)
            reply = http.getresponse()
            answer = reply.read()
        if reply.status >= 300:
            raise OSError(f"{method} {path}: {reply.status} {answer!r}")
        return answer

    def _is_serving(self) -> bool:
        with suppress(OSError):
            return bool(self.ask("GET", ""))
        return False


class Bucket:
    def __init__(self, server: LocalS3, name: str) -> None:
        self.server, self.name = server, name

    def put(self, key: str, content: bytes | str) -> None:
        body = content.encode() if isinstance(content, str) else content
        self.server.ask("PUT", f"{self.name}/{key}", body)

    def delete(self, key: str) -> None:
        self.server.ask("DELETE", f"{self.name}/{key}")

    def objects(self, prefix: str = "") -> dict[str, str]:
        """The ETag of each key."""
        found: dict[str, str] = {}
        while True:
            query = {"prefix": prefix, "marker": max(found, default=""), "encoding-type": "url"}
            page = ElementTree.fromstring(self.server.ask("GET", self.name, b"", **query))
            for each in page.iterfind("{*}Contents"):
                found[unquote_plus(each.findtext("{*}Key", ""))] = each.findtext("{*}ETag", "")
            if page.findtext("{*}IsTruncated") != "true":
                return found

    def copy_to(self, folder: Path, prefix: str = "") -> list[Path]:
        """Fails if an object that the folder has already is no longer the same."""
        files = []
        for key, tag in sorted(self.objects(prefix).items()):
            file, tag_file = folder / key, folder / f"{key}.tag"
            if not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(self.server.ask("GET", f"{self.name}/{key}"))
                tag_file.write_text(tag)
            if tag_file.read_text() != tag:
                raise AssertionError(f"{key} was written again, with other bytes")
            files.append(file)
        return files
