"""Runs one function on several cores. Each worker gets it once, with all the data that it holds."""

import os
import signal
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Progress = Callable[[int], None]
"""Is told how many jobs have ended."""

_POLL_SECONDS = 0.2


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(
    work: Callable[[Item, Progress], Result],
    items: Sequence[Item],
    progress: Progress,
    workers: int,
) -> list[Result]:
    """The results in order. `progress` hears the sum of what each piece of work reports."""
    if len(items) == 1:
        return [work(items[0], progress)]
    import multiprocessing
    from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait

    ended = multiprocessing.RawArray("q", len(items))
    with ProcessPoolExecutor(min(workers, len(items)), None, _Worker.start, (work, ended)) as pool:
        futures = [pool.submit(_Worker.do, index, item) for index, item in enumerate(items)]
        try:
            while (state := wait(futures, _POLL_SECONDS, FIRST_EXCEPTION)).not_done:
                for future in state.done:
                    future.result()
                progress(sum(ended))
            return [future.result() for future in futures]
        finally:
            pool.shutdown(cancel_futures=True)


class _Worker:
    work: Callable[[Any, Progress], Any]
    ended: Any

    @classmethod
    def start(cls, work: Callable[[Any, Progress], Any], ended: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Stop at Ctrl-C, without a traceback.
        cls.work, cls.ended = work, ended

    @classmethod
    def do(cls, index: int, item: Any) -> Any:
        return cls.work(item, partial(cls.ended.__setitem__, index))
