"""Wake up when mail comes, goes or is renamed under a directory."""

import os
import time
from collections.abc import Callable
from threading import Event

from watchdog import events
from watchdog.observers import Observer

_KINDS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
]
_SETTLE_SECONDS = 0.02  # a move is often several events


class FileEvents(events.FileSystemEventHandler):
    """Where the system gives no events, `wait` wakes up every second instead."""

    def __init__(self, root: str, warn: Callable[[str], None]) -> None:
        self._changed = Event()
        self._observer = Observer()
        try:
            self._observer.schedule(self, root, recursive=True, event_filter=_KINDS)
            self._observer.start()
        except OSError as error:
            warn(f"no file events ({error}); looking every second instead")

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        paths = map(os.fsdecode, (event.src_path, event.dest_path))
        parents = {os.path.basename(os.path.dirname(path)) for path in paths}
        if event.is_directory or parents & {"new", "cur"}:
            self._changed.set()

    def wait(self, seconds: float, stop: Event) -> bool:
        """Return true after an event, or false after `seconds` or a stop."""
        deadline = time.monotonic() + seconds
        while not self._changed.wait(max(0, min(0.5, deadline - time.monotonic()))):
            if stop.is_set() or time.monotonic() >= deadline:
                return False
            if not self._observer.is_alive():
                return not stop.wait(0.5)
        time.sleep(_SETTLE_SECONDS)
        self._changed.clear()
        return True

    def close(self) -> None:
        """Stop listening."""
        if self._observer.is_alive():
            self._observer.stop()
            self._observer.join()
