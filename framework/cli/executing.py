"""`offerpack exec`."""

from __future__ import annotations

import os
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

import click

from framework.cli.connecting import connect, resolve
from framework.cli.selecting import job_argument

if TYPE_CHECKING:
    from framework.client.execution import Execution


@click.command()
@job_argument
@click.argument("command", nargs=-1)
@click.option("--member", type=click.IntRange(0), default=0, help="Of a gang.  [default: 0]")
def exec(job: str, command: tuple[str, ...], member: int) -> None:
    """Run a command beside a job's task, and exit with its status.

    It has the task's sandbox, variables and account, and a terminal if you have one. One word is
    run by `sh -c`, and none gives a shell:

    \b
      offerpack exec 3f2a -- nvidia-smi -L
    """
    words = ("/bin/sh", "-c", *command) if len(command) == 1 else command or ("/bin/sh",)
    terminal = os.isatty(0) and os.isatty(1)
    with connect() as client:
        [job_id] = resolve(client, [job])
        with (
            client.execute(job_id, words, terminal=terminal, member=member) as execution,
            _lending_the_terminal(execution) if terminal else nullcontext(),
        ):
            threading.Thread(target=_pass_input, args=[execution], daemon=True).start()
            for channel, data in execution.output():
                stream = (sys.stdout if channel == 1 else sys.stderr).buffer
                stream.write(data)
                stream.flush()
    sys.exit(execution.status)


def _pass_input(execution: Execution) -> None:
    with suppress(OSError):
        while data := os.read(0, 2**16):
            execution.write(data)
    execution.close_input()


@contextmanager
def _lending_the_terminal(execution: Execution) -> Iterator[None]:
    def resize(*_: object) -> None:
        execution.resize(*os.get_terminal_size(1))

    resize()
    handler, modes = signal.signal(signal.SIGWINCH, resize), termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSANOW)
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, modes)
        signal.signal(signal.SIGWINCH, handler)
