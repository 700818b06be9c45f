"""`streamcot run`."""

import gc
import logging
import sys
from contextlib import ExitStack

from streamcot_connectors import kafka
from streamcot_connectors.kafka import fleet

from streamcot.cli.signals import stopping
from streamcot.cli.states import with_saved
from streamcot.errors import UserError
from streamcot.fleet.roles import Learner, Scorer
from streamcot.runtime.daemon import Daemon
from streamcot.runtime.loop import Loop
from streamcot.settings.root import Settings
from streamcot.state.disk import state_directory
from streamcot.telemetry.logs import start_logging
from streamcot.telemetry.recorder import Recorder
from streamcot.telemetry.server import serving

log = logging.getLogger(__name__)

SWITCH_SECONDS = 0.0005
"""Each array operation gives up the interpreter, and by default waits 5 ms to get it back from a busy worker."""


def serve(settings: Settings) -> None:
    start_logging(structured=True)
    recorder = Recorder(live=True)
    daemon = in_role(settings, recorder)
    sys.setswitchinterval(SWITCH_SECONDS)
    gc.freeze()  # A full collection would otherwise walk every imported object, and stall the answers.
    with stopping(daemon.stop), ExitStack() as stack:
        try:
            port = stack.enter_context(serving(recorder, settings.host, settings.port, settings.topic or "streamcot"))
        except OSError as error:
            raise UserError(
                f"cannot listen on {settings.host}:{settings.port}: {error.strerror}; choose another with --port"
            ) from None
        kept = "no state" if settings.role == "scorer" else f"state in {daemon.settings.state}"
        log.info("serving http://%s:%d, with %s", settings.host, port, kept, extra={"port": port})
        reading = daemon.run()
    log.info("stopped after %d records", reading.status.records)


def in_role(settings: Settings, recorder: Recorder) -> Loop:
    if settings.role == "scorer":
        return Scorer(settings, *fleet.connect_scorer(settings), recorder)
    directory = state_directory(settings)
    settings = with_saved(settings, directory).model_copy(update={"state": directory})
    if settings.role == "learner":
        return Learner(settings, *fleet.connect_learner(settings, directory), recorder)
    return Daemon(settings, *kafka.connect(settings, directory), recorder, live=True)
