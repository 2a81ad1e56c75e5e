"""Just enough HTTP/2 for a gRPC stub and a gRPC load that cost almost nothing. Headers are never decoded."""

import asyncio
import struct

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
DATA, HEADERS, RESET, SETTINGS, PING, WINDOW_UPDATE = 0, 1, 3, 4, 6, 8
END_STREAM = ACK = 1
END_HEADERS = 4
_WINDOW = 1 << 30


def frame(kind, flags, stream, payload=b""):
    return struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload


def header_block(headers):
    return b"".join(bytes([0, len(name)]) + name + bytes([len(value)]) + value for name, value in headers.items())


def grpc_message(message):
    return struct.pack(">BI", 0, len(message)) + message


class Connection(asyncio.Protocol):
    """Calls `finished` with each stream's data when the other side has ended it, and writes what that returns."""

    is_client = False

    def connection_made(self, transport):
        self.transport, self.buffer, self.streams = transport, b"", {}
        self.skip, self.received = 0 if self.is_client else len(PREFACE), 0
        opening = frame(SETTINGS, 0, 0) + frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", _WINDOW))
        transport.write(PREFACE + opening if self.is_client else opening)

    def data_received(self, data):
        buffer, at, out = self.buffer + data, self.skip, []
        self.skip = 0
        while at + 9 <= len(buffer):
            head, flags, stream = struct.unpack_from(">IBI", buffer, at)
            kind, end = head & 0xFF, at + 9 + (head >> 8)
            if end > len(buffer):
                break
            payload, at = buffer[at + 9 : end], end
            if kind == DATA:
                self.streams[stream] = self.streams.get(stream, b"") + payload
                self.received += len(payload)
            if kind in (DATA, HEADERS) and flags & END_STREAM:
                out.append(self.finished(stream, self.streams.pop(stream, b"")))
            elif kind in (SETTINGS, PING) and not flags & ACK:
                out.append(frame(kind, ACK, 0, payload if kind == PING else b""))
        if self.received > _WINDOW // 2:
            out.append(frame(WINDOW_UPDATE, 0, 0, struct.pack(">I", self.received)))
            self.received = 0
        self.buffer = buffer[at:]
        self.transport.write(b"".join(out))

    def finished(self, stream, data):
        raise NotImplementedError
