"""Streams and events. They mean what they mean in CUDA."""

from __future__ import annotations

from . import _core, _scopes

__all__ = ["Event", "Stream"]


class Stream(_core.Handle):
    """A queue of work that is ordered with no other. `with stream:` makes it the current one."""

    __slots__ = ()

    def __new__(cls, name: str | None = None, *, priority: int = 0) -> Stream:  # noqa: PYI034
        """The name shows in race reports. A lower priority is more urgent."""
        stream = _core.new_priority_stream(priority) if priority else _core.new_stream()
        if name is not None:
            _core.set_stream_name(stream, name)
        return stream

    def wait_stream(self, other: Stream) -> None:
        """Make later work here come after all that the other stream holds now."""
        _core.wait_stream(self, other)

    def wait_event(self, event: Event) -> None:
        """Make later work here come after what the event stands for now."""
        _core.wait_event(event, self)

    def record_event(self, event: Event | None = None) -> Event:
        """Make an event, by default a new one, stand for all that this stream holds now."""
        event = Event() if event is None else event
        _core.record_event(event, self)
        return event

    def synchronize(self) -> None:
        """Wait on the host until the stream has finished."""
        _core.stream_synchronize(self)

    def query(self) -> bool:
        """Tell whether the stream has finished."""
        return _core.stream_query(self)

    def __enter__(self) -> Stream:  # noqa: PYI034
        _scopes.enter(self, _core.enter_stream(self))
        return self

    def __exit__(self, *exception: object) -> None:
        _scopes.leave(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and _core.stream_equal(self, other)

    def __hash__(self) -> int:
        # Two handles of one stream have nothing in common but what stream_equal tells.
        return 0


class Event(_core.Handle):
    """A point in a stream, which other streams and the host can wait for."""

    __slots__ = ()

    def __new__(cls, *, enable_timing: bool = False) -> Event:  # noqa: PYI034
        return _core.new_timing_event() if enable_timing else _core.new_event()

    def record(self, stream: Stream | None = None) -> None:
        """Stand for all that a stream, by default the current one, holds now."""
        _core.record_event(self, stream)

    def wait(self, stream: Stream | None = None) -> None:
        """Make later work on a stream, by default the current one, come after this event."""
        _core.wait_event(self, stream)

    def synchronize(self) -> None:
        """Wait on the host until the event is reached."""
        _core.event_synchronize(self)

    def query(self) -> bool:
        """Tell whether the event is reached."""
        return _core.event_query(self)

    def elapsed_time(self, end: Event) -> float:
        """Wait for two timing events, and give the milliseconds between them."""
        return _core.elapsed_ms(self, end)


_core.set_class("stream", Stream)
_core.set_class("event", Event)
