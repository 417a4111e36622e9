"""The append-only log of one conversation."""

import logging
from collections.abc import Callable, Iterable
from typing import Protocol

from tui_agent.core.events import Event, Fragment
from tui_agent.core.log.transcript import Transcript

Listener = Callable[[Event], None]


class EventSink(Protocol):
    """Where events are saved."""

    def write(self, event: Event) -> None:
        """Save `event`. On `OSError` it is kept, and saved by the next write that succeeds."""


class Log:
    """Saves an event, folds it into the transcript, then tells the listeners."""

    def __init__(self, events: Iterable[Event] = (), sink: EventSink | None = None) -> None:
        self.events = list(events)
        self.transcript = Transcript(self.events)
        self.listeners: list[Listener] = []
        self.unsaved = ""
        """Why the newest events are not on disk, while that is so."""
        self._sink = sink

    def append(self, event: Event) -> None:
        if not isinstance(event, Fragment):
            self.events.append(event)
            self._save(event)
        self.transcript.apply(event)
        for listener in tuple(self.listeners):
            try:
                listener(event)
            except Exception:  # a fault in showing the work must not stop the work
                logging.getLogger("tui_agent").exception("A listener failed on a %s event.", type(event).__name__)

    @property
    def next_step(self) -> int:
        return self.transcript.last_step + 1

    def _save(self, event: Event) -> None:
        try:
            if self._sink:
                self._sink.write(event)
            self.unsaved = ""
        except OSError as error:
            self.unsaved = error.strerror or str(error)
