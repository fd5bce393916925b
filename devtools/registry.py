"""A stand-in for Confluent's schema registry on loopback, and its framing by way of fastavro."""

import io
import json
import re
from typing import Any

import fastavro

from devtools.receiver import Answer, Receiver, Request


class Registry(Receiver):
    """Takes any schema that fastavro does. Ids count from 1."""

    def __init__(self) -> None:
        super().__init__()
        self.schemas: list[Any] = []
        self.subjects: dict[str, list[int]] = {}
        self.answer = self._answer

    def register(self, subject: str, schema: Any) -> int:
        fastavro.parse_schema(schema)
        if schema not in self.schemas:
            self.schemas.append(schema)
        id, versions = self.schemas.index(schema) + 1, self.subjects.setdefault(subject, [])
        if id not in versions:
            versions.append(id)
        return id

    def encode(self, id: int, datum: object) -> bytes:
        body = io.BytesIO()
        fastavro.schemaless_writer(body, self.schemas[id - 1], datum)
        return b"\0" + id.to_bytes(4) + body.getvalue()

    def decode(self, message: bytes) -> Any:
        body, schema = io.BytesIO(message[5:]), self.schemas[int.from_bytes(message[1:5]) - 1]
        datum = fastavro.schemaless_reader(body, schema, schema)
        if message[0] != 0 or body.read():
            raise ValueError(f"this is not one framed datum: {message!r}")
        return datum

    def _answer(self, request: Request) -> Answer:
        id = None
        if found := re.fullmatch(r"/schemas/ids/(\d+)", request.path):
            id = int(found[1])
        elif found := re.fullmatch(r"/subjects/([^/]+)/versions/latest", request.path):
            id = self.subjects.get(found[1], [None])[-1]
        elif found := re.fullmatch(r"/subjects/([^/]+)/versions", request.path):
            id = self.register(found[1], json.loads(json.loads(request.body)["schema"]))
        if id is None or not 0 < id <= len(self.schemas):
            return Answer(404, b'{"error_code": 40403, "message": "not found"}')
        return Answer.of_json({"id": id, "schema": json.dumps(self.schemas[id - 1])})
