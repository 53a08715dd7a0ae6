"""Event files from TensorBoard's own writer, without the wait for a framework."""

import io

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter


def event_record(tag, step, value):
    event = Event(wall_time=1.7e9 + step, step=step)
    event.summary.value.add(tag=tag, simple_value=value)
    return event.SerializeToString()


def event_file(scalars):
    """From tags, steps and values."""
    writer = RecordWriter(content := io.BytesIO())
    for scalar in scalars:
        writer.write(event_record(*scalar))
    return content.getvalue()
