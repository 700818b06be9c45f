"""Linear algebra on one thread, as on the command line.

With more, BLAS splits its sums differently, so a model's last digits would depend on the number of cores. The matrices
are also too small to gain from them.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _limit, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit is the whole process's, so of several threads the last one out restores it."""
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_controller().limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


@cache
def _controller() -> ThreadpoolController:
    """Finding the libraries takes milliseconds. NumPy's BLAS, the one in use, is loaded by now."""
    return ThreadpoolController().select(user_api="blas")
