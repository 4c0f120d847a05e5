"""The REST routes by plain HTTP/1.1, for what no ready-made client would send."""

import http.client
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from email.message import Message
from typing import Any

from support.raw_http2 import connect


@dataclass
class Answer:
    status: int
    headers: Message
    body: bytes

    def json(self) -> Any:
        assert self.status == 200, self.body
        return json.loads(self.body)

    def check_refused(self, status: int, *phrases: str) -> None:
        assert self.status == status, self.body
        message = json.loads(self.body)["error"]
        for phrase in phrases:
            assert phrase in message, f"{phrase!r} is not in {message!r}"


@dataclass
class Rest:
    address: str
    token: str = ""

    def send(self, verb: str, path: str, body: bytes | None, headers: Mapping[str, str]) -> Answer:
        credentials = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        connection = http.client.HTTPConnection("localhost")
        connection.sock = connect(self.address)
        try:
            connection.request(verb, path, body, {**credentials, **headers})
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())
        finally:
            connection.close()

    def get(self, path: str) -> Answer:
        return self.send("GET", path, None, {})

    def post(self, path: str, body: Any = b"", headers: Mapping[str, str] | None = None) -> Answer:
        """A body that is not bytes is sent as JSON."""
        encoded = body if isinstance(body, bytes) else json.dumps(body).encode()
        return self.send("POST", path, encoded, headers or {})

    def metrics(self) -> dict[str, float]:
        """By name and labels, as they are written."""
        answer = self.get("/metrics")
        assert answer.status == 200, answer.body
        samples = re.findall(r"^([^#\s]+) (\S+)$", answer.body.decode(), re.MULTILINE)
        return {name: float(value) for name, value in samples}
