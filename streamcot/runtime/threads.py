"""Two ways to get a future that the standard executors lack."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


class Inline(Executor):
    """A worker that is no thread, for loops that must give the same result every time."""

    def submit(self, job: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        future: Future[T] = Future()
        _fulfil(future, partial(job, *arguments, **keywords))
        return future


def on_a_thread(work: Callable[[], T]) -> Future[T]:
    """Unlike an executor's thread, this one does not hold up the exit."""
    future: Future[T] = Future()
    threading.Thread(target=_fulfil, args=(future, work), name="errand", daemon=True).start()
    return future


def _fulfil(future: Future[T], work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)
