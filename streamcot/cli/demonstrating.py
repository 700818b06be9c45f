"""`streamcot demo`: the daemon on the built-in stream."""

from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile

from rich.console import Console

from streamcot.cli.signals import stopping
from streamcot.demo.story import Story
from streamcot.runtime.daemon import Daemon
from streamcot.settings.root import Settings
from streamcot.telemetry.logs import start_logging
from streamcot.telemetry.recorder import Recorder
from streamcot.telemetry.report import render
from streamcot.telemetry.server import serving

TITLE = "streamcot demo"


def show(settings: Settings, rate: float, report: Path | None) -> None:
    """Only the address is taken from the settings: made-up records must never reach a real state directory."""
    start_logging(structured=False, level="error")  # The story tells of alarms itself.
    console, recorder = Console(highlight=False), Recorder(live=rate > 0)
    story = Story(console, recorder, rate)
    daemon = Daemon(Settings(), story.source, story.sink, recorder)
    with ExitStack() as stack:
        try:
            port = stack.enter_context(serving(recorder, settings.host, settings.port, TITLE))
        except OSError as error:
            console.print(f"Port {settings.port} cannot be used ({error.strerror}), so the demo takes another.")
            port = stack.enter_context(serving(recorder, settings.host, 0, TITLE))
        with stopping(daemon.stop) as signals:
            story.begin(f"http://{settings.host}:{port}")
            with story.progress:
                reading = daemon.run()
    story.end(reading)
    with report.open("wb") if report else NamedTemporaryFile(prefix="streamcot-", suffix=".html", delete=False) as file:
        file.write(render(recorder, TITLE, partial=bool(signals)).encode())
    console.print(f"The page is kept at [cyan]{Path(file.name).resolve().as_uri()}[/]", soft_wrap=True)
