"""What the tests' real servers have in common."""

import os
import shutil
import socket
import time

import pytest


def unavailable(reason):
    """Skip the test on a machine that lacks a part. In CI, where every part must be, fail it."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require(program, install):
    """The path of a program that a test needs; `install` says how to get it."""
    return shutil.which(program) or unavailable(f"{program} is not installed: {install}")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, what, seconds=120):
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)
    return value
