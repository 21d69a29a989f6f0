"""Spreading numpy work over the processor's cores."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from threading import Event, Lock
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from tracekin.core.base.progress import CancelledError, Progress, silent

Item = TypeVar("Item")
Output = TypeVar("Output")

# Every thread holds a chunk of the scan, and memory bandwidth stops the gains here anyway.
THREADS = min(os.cpu_count() or 1, 8)


@lru_cache(maxsize=1)
def _blas_libraries(module_count: int) -> ThreadpoolController:
    """The search takes milliseconds, and is repeated only after an import, which may load one."""
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS's own threads would compete with the pool's, and their number is process-wide.

    Calls from several threads end in any order, so the first to begin sets the limit and the last
    to end lifts it. threadpoolctl needs one thread to do both, so the limit has its own.
    """

    def __init__(self) -> None:
        self._lock, self._users, self._undo = Lock(), 0, ExitStack()

    @contextmanager
    def single_threaded(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                owner, limit = self._undo.enter_context(ThreadPoolExecutor(1)), ExitStack()
                self._undo.callback(owner.submit, limit.close)
                blas = _blas_libraries(len(sys.modules))
                owner.submit(lambda: limit.enter_context(blas.limit(limits=1))).result()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()


single_threaded_blas = _BlasLimit().single_threaded
"""A context, or a decorator, in which BLAS sums in one order on any number of cores.

A limit that the calling program holds with threadpoolctl takes precedence.
"""


def parallel_map(
    work: Callable[[Item], Output],
    items: Sequence[Item],
    progress: Progress = silent,
    message: str = "",
) -> list[Output]:
    """Apply `work` to each item on a thread pool, in order. A cancel drops those not begun."""
    outputs: list[Output] = []
    progress(0.0, message)
    with single_threaded_blas():
        pool = ThreadPoolExecutor(THREADS)
        try:
            for output in pool.map(work, items):
                outputs.append(output)
                progress(len(outputs) / len(items), message)
        finally:
            pool.shutdown(cancel_futures=True)
    return outputs


def side_by_side(
    work: Callable[[Item, Progress], Output], items: Sequence[Item], progress: Progress = silent
) -> list[Output]:
    """As `parallel_map`, for a few long jobs that report their own progress, such as two scans.

    `progress` gets their mean, from one thread at a time. The error raised is that of the first
    item that fails, and the jobs after it are cancelled.
    """
    fractions, lock, ended = [0.0] * len(items), Lock(), Event()

    def run(number: int) -> Output:
        def report(fraction: float, message: str) -> None:
            with lock:
                if ended.is_set():
                    raise CancelledError
                fractions[number] = fraction
                progress(sum(fractions) / len(items), message)

        return work(items[number], report)

    if len(items) < 2:
        return [work(item, progress) for item in items]
    with single_threaded_blas(), ThreadPoolExecutor(THREADS) as pool:
        try:
            return list(pool.map(run, range(len(items))))
        finally:
            ended.set()
