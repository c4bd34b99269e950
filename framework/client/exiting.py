"""Lets executors deal with their jobs before this process ends."""

import atexit
import os
import signal
import sys
import threading
from typing import Protocol

_FATAL = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class JobOwner(Protocol):
    def shutdown(self) -> None: ...

    def kill_jobs(self) -> None: ...


_owners: set[JobOwner] = set()


def register(owner: JobOwner) -> None:
    _owners.add(owner)
    _swap_handlers(signal.SIG_DFL, _on_signal)


def unregister(owner: JobOwner) -> None:
    _owners.discard(owner)
    if not _owners:
        _swap_handlers(_on_signal, signal.SIG_DFL)


def _swap_handlers(old: object, new: "signal._HANDLER") -> None:
    """A signal that the program handles or ignores is left to it."""
    if threading.current_thread() is threading.main_thread():
        for number in _FATAL:
            if signal.getsignal(number) is old:
                signal.signal(number, new)


def _on_signal(number: int, frame: object) -> None:
    def kill_and_die() -> None:
        try:
            _kill_all()
        finally:
            os.kill(os.getpid(), number)

    signal.signal(number, signal.SIG_DFL)
    # On another thread, since this one may be in the middle of a submission.
    threading.Thread(target=kill_and_die).start()


def _kill_all() -> None:
    for owner in list(_owners):
        owner.kill_jobs()


@atexit.register
def _at_exit() -> None:
    """As with any executor, a program that ends well waits for its calls."""
    try:
        if not hasattr(sys, "last_value"):  # An exception that nothing caught.
            for owner in list(_owners):
                owner.shutdown()
    finally:
        _kill_all()


def _after_fork() -> None:
    """The jobs are the parent's."""
    _owners.clear()
    _swap_handlers(_on_signal, signal.SIG_DFL)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
