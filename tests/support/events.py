"""Event files, made faster than TensorBoard's own writer, which takes minutes for 100 MB."""

import struct

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event


def _with_checksum(data):
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def event_record(tag, step, value):
    event = Event(wall_time=1.7e9 + step, step=step)
    event.summary.value.add(tag=tag, simple_value=value)
    data = event.SerializeToString()
    return _with_checksum(struct.pack("<Q", len(data))) + _with_checksum(data)


def event_file(scalars):
    """From tags, steps and values."""
    return b"".join(event_record(*scalar) for scalar in scalars)
