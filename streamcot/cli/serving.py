"""`streamcot run`."""

import gc
import logging
import sys
from contextlib import ExitStack
from pathlib import Path

from streamcot_connectors import kafka

from streamcot.cli.signals import stopping
from streamcot.daemon import Daemon
from streamcot.errors import UserError
from streamcot.settings.root import Settings
from streamcot.telemetry.logs import start_logging
from streamcot.telemetry.recorder import Recorder
from streamcot.telemetry.server import serving

log = logging.getLogger(__name__)

SWITCH_SECONDS = 0.0005
"""Each array operation gives up the interpreter, and by default waits 5 ms to get it back from a busy worker."""


def serve(settings: Settings) -> None:
    start_logging(structured=True)
    directory = settings.state or Path("streamcot-state", settings.topic or "")
    settings = settings.model_copy(update={"state": directory})
    recorder = Recorder()
    source, sink = kafka.connect(settings, directory)
    daemon = Daemon(settings, source, sink, recorder, live=True)
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()  # A full collection would otherwise walk every imported object, and stall the answers.
    with stopping(daemon.stop), ExitStack() as stack:
        try:
            port = stack.enter_context(serving(recorder, settings.host, settings.port))
        except OSError as error:
            raise UserError(
                f"cannot listen on {settings.host}:{settings.port}: {error.strerror}; choose another with --port"
            ) from None
        log.info("serving http://%s:%d, with state in %s", settings.host, port, directory, extra={"port": port})
        reading = daemon.run()
    log.info("stopped after %d records", reading.status.records)
