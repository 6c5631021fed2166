"""Batches as a third party reads and writes them, from docs/wire-format.md, with protoc and zstd."""

import functools
import http.client
import struct
import zlib
from dataclasses import dataclass, replace

import zstandard
from google.protobuf import descriptor_pb2, message_factory
from harness import ROOT, run

FIXED = struct.Struct("<4sIBBHIII16sQQQB")
MEASUREMENTS, EVENTS, SYMBOLS = range(3)
CLOSING, TABLE_END, INCIDENT = 1, 2, 4


def protoc(action, message, data):
    return run("protoc", f"--{action}=perfmote.v1.{message}", f"-I{ROOT}/proto", "perfmote.proto", input=data, text=False).stdout


def zstd(data, *flags):
    return run("zstd", "-qc", *flags, input=data, text=False).stdout


@functools.cache
def batch_class():
    """For tests that need more batches than protoc could make in time."""
    described = run("protoc", f"-I{ROOT}/proto", "-o/dev/stdout", "perfmote.proto", text=False).stdout
    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(described).file)["perfmote.v1.Batch"]


def packed(message, compressor=zstandard.ZstdCompressor(level=1)):
    plain = message.SerializeToString()
    return compressor.compress(plain), len(plain)


@dataclass
class Batch:
    body: bytes
    inflated_bytes: int
    version: int = 1
    kind: int = MEASUREMENTS
    flags: int = 0
    items: int = 0
    run: bytes = b"r" * 16
    sequence: int = 0
    items_total: int = 0
    table_key: int = 0
    device: bytes = b"made-by-hand"

    def __bytes__(self):
        fixed = FIXED.pack(b"PFMT", 0, self.version, self.kind, self.flags, len(self.body), self.inflated_bytes, self.items,
                           self.run, self.sequence, self.items_total, self.table_key, len(self.device))
        checked = fixed[8:] + self.device + self.body
        return b"PFMT" + struct.pack("<I", zlib.crc32(checked)) + checked

    def inflate(self):
        return zstd(self.body, "-d")

    def decode(self):
        return protoc("decode", "Batch", self.inflate()).decode()

    def holding(self, plain):
        return replace(self, body=zstd(plain), inflated_bytes=len(plain))


def compose(text, **header):
    return Batch(b"", 0, **header).holding(protoc("encode", "Batch", text.encode()))


def split(data):
    batches = []
    at = 0
    while at < len(data):
        _, _, version, kind, flags, size, inflated, *rest, device_size = FIXED.unpack_from(data, at)
        start = at + FIXED.size + device_size
        batches.append(Batch(data[start : start + size], inflated, version, kind, flags, *rest, data[at + FIXED.size : start]))
        assert bytes(batches[-1]) == data[at : start + size]
        at = start + size
    return batches


def connect(collector, tls=None, **options):
    """`tls` is an ssl.SSLContext."""
    if tls:
        return http.client.HTTPSConnection("127.0.0.1", collector.port, timeout=30, context=tls, **options)
    return http.client.HTTPConnection("127.0.0.1", collector.port, timeout=30, **options)


def request(collector, method, path, body=None, headers={}, tls=None):
    connection = connect(collector, tls)
    try:
        connection.request(method, path, body, headers)
        answer = connection.getresponse()
        return answer.status, answer.read()
    finally:
        connection.close()


def post(collector, *batches, **options):
    return request(collector, "POST", "/v1/batches", b"".join(map(bytes, batches)), **options)


def without_field(body, number):
    """Of a message whose own fields are all numbers or have a length."""
    def varint(at):
        end = next(place for place in range(at, len(body)) if body[place] < 0x80) + 1
        return sum((byte & 0x7F) << 7 * n for n, byte in enumerate(body[at:end])), end

    kept, at = b"", 0
    while at < len(body):
        tag, end = varint(at)
        value, end = varint(end)
        end += value if tag & 7 == 2 else 0
        kept, at = kept + (body[at:end] if tag >> 3 != number else b""), end
    return kept


def dated_back(data, seconds):
    """A real agent's batches, as if it had run so much earlier."""
    for batch in split(data):
        message = batch_class().FromString(zstandard.decompress(batch.body, batch.inflated_bytes))
        message.clock.wall_ns -= seconds * 10**9
        yield Batch(*packed(message), *list(vars(batch).values())[2:])
