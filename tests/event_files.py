"""Writes TensorBoard's event files, with its own classes."""

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto


def write_events(file, values, *, tag="rate", began=100, as_tensors=False, text="", cut=0):
    """`values` are by step, or pairs of a step and a value. The events are a second apart."""
    pairs = values.items() if isinstance(values, dict) else values
    summaries = [(0, Summary.Value(tag="args", tensor=make_tensor_proto(text)))]
    for step, value in pairs:
        number = {"tensor": make_tensor_proto(value)} if as_tensors else {"simple_value": value}
        summaries.append((step, Summary.Value(tag=tag, **number)))
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("wb") as stream:
        writer = RecordWriter(stream)
        writer.write(Event(wall_time=began, file_version="brain.Event:2").SerializeToString())
        for at, (step, value) in enumerate(summaries, 1):
            writer.write(Event(wall_time=began + at, step=step, summary=Summary(value=[value])).SerializeToString())
        stream.truncate(stream.tell() - cut)
    return file
