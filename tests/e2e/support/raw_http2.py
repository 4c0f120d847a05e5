"""An HTTP/2 client that does only what a test tells it to, right or wrong."""

import socket
import struct
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import h2.config
import h2.connection
import h2.events
import h2.settings
import numpy as np

from support.client import to_array, to_tensor
from support.daemon import PATIENCE_SECONDS
from support.stubs import runtime_pb2

EXECUTE = "/inferd.v1.Runtime/Execute"
MAX_WINDOW = 2**31 - 1


def connect(address: str) -> socket.socket:
    if address.startswith("unix:"):
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(address.removeprefix("unix:"))
        connection.settimeout(PATIENCE_SECONDS)
        return connection
    host, port = address.rsplit(":", 1)
    connection = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def prefix(size: int, flag: int = 0) -> bytes:
    return struct.pack(">BI", flag, size)


def framed(message: bytes) -> bytes:
    return prefix(len(message)) + message


def execute_body(model: str, x: np.ndarray) -> bytes:
    request = runtime_pb2.ExecuteRequest(model=model, inputs=[to_tensor("x", x)])
    return framed(request.SerializeToString())


@dataclass
class Response:
    header_blocks: list[dict[str, str]] = field(default_factory=list)
    body: bytearray = field(default_factory=bytearray)
    ended: bool = False
    reset: int | None = None

    @property
    def status(self) -> int:
        return int(self.header_blocks[-1]["grpc-status"])

    @property
    def message(self) -> str:
        return self.header_blocks[-1].get("grpc-message", "")

    def first_output(self) -> np.ndarray:
        assert self.status == 0, self.message
        assert self.body[:5] == prefix(len(self.body) - 5)
        return to_array(runtime_pb2.ExecuteResponse.FromString(bytes(self.body[5:])).outputs[0])


class RawConnection:
    """Replies get `window` bytes on each stream, and no more unless the test grants it."""

    def __init__(self, peer: str | socket.socket, window: int = MAX_WINDOW) -> None:
        self.socket = connect(peer) if isinstance(peer, str) else peer
        self.h2 = h2.connection.H2Connection(
            h2.config.H2Configuration(header_encoding="utf-8", validate_outbound_headers=False)
        )
        self.responses: dict[int, Response] = defaultdict(Response)
        self.goaways: list[tuple[int, int]] = []  # last stream and error code
        self.closed = False
        self._unread = b""
        self._pongs = 0
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(MAX_WINDOW - 65535)
        self.set_window(window)
        self.round_trip()

    def __enter__(self) -> "RawConnection":
        return self

    def __exit__(self, *exception: object) -> None:
        self.socket.close()

    def set_window(self, size: int) -> None:
        self.h2.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: size})

    def flush(self) -> None:
        if data := self.h2.data_to_send():
            self.socket.sendall(data)

    def begin(self, path: str = EXECUTE, headers: Mapping[str, str] | None = None) -> int:
        stream = self.h2.get_next_available_stream_id()
        usual = {":method": "POST", ":scheme": "http", ":authority": "test", ":path": path}
        usual |= {"content-type": "application/grpc", "te": "trailers"}
        self.h2.send_headers(stream, list({**usual, **(headers or {})}.items()))
        return stream

    def send_some(self, stream: int, data: memoryview) -> memoryview:
        """Sends what flow control allows, and returns the rest."""
        while size := min(
            len(data), self.h2.local_flow_control_window(stream), self.h2.max_outbound_frame_size
        ):
            self.h2.send_data(stream, bytes(data[:size]))
            self.flush()
            data = data[size:]
        return data

    def send(self, stream: int, data: bytes, end: bool = True) -> None:
        rest = memoryview(data)
        while rest := self.send_some(stream, rest):
            self.wait_until(lambda: self.h2.local_flow_control_window(stream) > 0)
        if end:
            self.h2.end_stream(stream)
        self.flush()

    def start(
        self, body: bytes, path: str = EXECUTE, headers: Mapping[str, str] | None = None
    ) -> int:
        stream = self.begin(path, headers)
        self.send(stream, body)
        return stream

    def call(
        self, body: bytes, path: str = EXECUTE, headers: Mapping[str, str] | None = None
    ) -> Response:
        return self.result(self.start(body, path, headers))

    def result(self, stream: int) -> Response:
        response = self.responses[stream]
        self.wait_until(lambda: response.ended or response.reset is not None)
        return response

    def round_trip(self) -> None:
        """Returns once the daemon has read all that was sent."""
        before = self._pongs
        self.h2.ping(bytes(8))
        self.wait_until(lambda: self._pongs > before)

    def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            assert not self.closed, f"the daemon closed the connection: {self.goaways}"
            self.flush()
            data = self.socket.recv(1 << 20)
            self.closed = not data
            self._read_frames(self._unread + data)

    def _read_frames(self, data: bytes) -> None:
        """h2 takes any GOAWAY for the end of the connection, so those are kept from it."""
        at = 0
        while (end := at + 9 + int.from_bytes(data[at : at + 3])) <= len(data):
            if data[at + 3] == 7:
                self.goaways.append(struct.unpack_from(">II", data, at + 9))
            else:
                for event in self.h2.receive_data(data[at:end]):
                    self._record(event)
            at = end
        self._unread = data[at:]

    def _record(self, event: Any) -> None:
        if isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
            block: Any = event.headers
            self.responses[event.stream_id].header_blocks.append(dict(block))
        elif isinstance(event, h2.events.DataReceived):
            self.responses[event.stream_id].body += event.data
        elif isinstance(event, h2.events.StreamEnded):
            self.responses[event.stream_id].ended = True
        elif isinstance(event, h2.events.StreamReset):
            self.responses[event.stream_id].reset = event.error_code
        elif isinstance(event, h2.events.PingAckReceived):
            self._pongs += 1
