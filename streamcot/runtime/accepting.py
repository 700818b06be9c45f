"""How `streamcot accept` reaches a running daemon: by a file in its state directory, so that the port stays read-only.

The command writes `accept/<id>.request`. The daemon removes it, acts on it, and writes `accept/<id>.reply`.
"""

import os
import time
from pathlib import Path
from uuid import uuid4

import msgspec
from msgspec import Struct

from streamcot.engine import Engine
from streamcot.errors import UserError
from streamcot.monitoring.alarms import Alarm
from streamcot.state.files import write_whole

FOLDER = "accept"
WAIT, POLL = 30.0, 0.05  # seconds


class Request(Struct):
    view: str | None


class Reply(Struct):
    cleared: list[Alarm] = []
    error: str | None = None


def request(directory: Path, view: str | None, wait: float = WAIT) -> list[Alarm]:
    """Ask the daemon that keeps its state in this directory. Returns the alarms that it cleared."""
    if not (directory / "lock").exists():
        raise UserError(f"no daemon keeps its state in {directory}; `run` uses streamcot-state/<topic> by default")
    asked = directory / FOLDER / f"{uuid4().hex}.request"
    reply, deadline = asked.with_suffix(".reply"), time.monotonic() + wait
    try:
        asked.parent.mkdir(exist_ok=True)
        write_whole(asked, [msgspec.json.encode(Request(view))])
        while not reply.exists():
            if time.monotonic() > deadline:
                raise UserError(f"no daemon answered within {wait:g} s; is one running on {directory}?")
            time.sleep(POLL)
        answer = msgspec.json.decode(reply.read_bytes(), type=Reply)
    except OSError as error:
        raise UserError(f"cannot write in {asked.parent}: {error.strerror}; run this as the daemon's user") from None
    finally:  # A request that nobody waits for must not take effect later.
        for path in (asked, reply):
            if os.access(path, os.F_OK):
                path.unlink(missing_ok=True)
    if answer.error:
        raise UserError(answer.error)
    return answer.cleared


def serve(directory: Path, engine: Engine) -> list[Alarm]:
    """Answer the requests that wait. Returns the alarms that they cleared."""
    cleared: list[Alarm] = []
    for asked in sorted((directory / FOLDER).glob("*.request")):
        try:
            text, age = asked.read_bytes(), time.time() - asked.stat().st_mtime
            asked.unlink()
            if age > 2 * WAIT:  # Its command was killed.
                continue
            try:
                reply = Reply(engine.accept(msgspec.json.decode(text, type=Request).view))
            except (UserError, msgspec.DecodeError) as error:
                reply = Reply(error=str(error))
            cleared += reply.cleared
            write_whole(asked.with_suffix(".reply"), [msgspec.json.encode(reply)])
        except OSError:  # It was withdrawn, or is not the daemon's to read. Its command says that no answer came.
            continue
    return cleared
