"""Work on other threads, and what a fork or the end of the process must wait for.

`threading` and `concurrent.futures` keep locks in Python code, which an interrupt can leave held.
"""

import _thread
import atexit
import contextlib
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Protocol, TypeVar

T = TypeVar("T")

#: Each running piece of work, with its owner.
_RUNNING: dict[Callable[[], None], object] = {}


def start(work: Callable[[], object], owner: object) -> bool:
    """Run work that only saves time. If it fails, whoever needs its result does it again.

    Return whether it has started.
    """

    def run() -> None:
        try:
            with contextlib.suppress(Exception):
                work()
        finally:
            del _RUNNING[run]

    try:
        _RUNNING[run] = owner
        _thread.start_new_thread(run, ())
    except RuntimeError:  # No thread is to be had.
        del _RUNNING[run]
        return False
    return True


def shielded(work: Callable[[], T]) -> T:
    """Return the result of work that an interrupt must not cut short, though it ends the wait.

    Python raises interrupts in the main thread alone.
    """
    if _thread.get_ident() != threading.main_thread().ident:
        return work()
    results: list[T] = []
    errors: list[BaseException] = []
    done = _thread.allocate_lock()

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        done.release()

    done.acquire()
    if not start(run, done):
        return work()
    while not done.acquire(timeout=0.2):  # With no timeout, Windows could not interrupt it.
        pass
    if errors:
        raise errors[0]
    return results[0]


def is_running(owner: object = None) -> bool:
    """Return whether there is work of one owner's, or of any."""
    return any(owner is None or other is owner for other in list(_RUNNING.values()))


def wait(owner: object = None) -> None:
    while is_running(owner):
        time.sleep(0.001)


class Forked(Protocol):
    lock: _thread.RLock

    def before_fork(self) -> None: ...

    def in_child(self) -> None: ...


_WATCHED: weakref.WeakValueDictionary[int, Forked] = weakref.WeakValueDictionary()
_FORKING = threading.local()


def watch_forks(item: Forked) -> None:
    """Have any fork happen between this item's calls, with no work running."""
    _WATCHED[id(item)] = item


def _before_fork() -> None:
    paused: list[Forked] = []
    _FORKING.paused = paused
    items = [item for ref in _WATCHED.valuerefs() if (item := ref()) is not None]
    while len(paused) < len(items):
        item = items[len(paused)]
        if item.lock.acquire(timeout=0.05 if paused else -1):
            paused.append(item)
        else:  # Its holder may be waiting for one of these, so start again from this one.
            items.insert(0, items.pop(len(paused)))
            _in_parent()
    wait()
    for item in paused:
        item.before_fork()


def _in_parent() -> None:
    while _FORKING.paused:
        _FORKING.paused.pop().lock.release()


def _in_child() -> None:
    _RUNNING.clear()
    for item in _FORKING.paused:
        item.in_child()
    _in_parent()


atexit.register(wait)
if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
