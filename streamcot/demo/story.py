"""What the demo says in the terminal."""

from rich.console import Console
from rich.markup import escape
from rich.padding import Padding
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from streamcot.demo import stream
from streamcot.demo.connectors import DemoSink, DemoSource
from streamcot.telemetry.reading import Reading
from streamcot.telemetry.recorder import Recorder

RECORDS = 24_000
ROW = 1_500  # records for each line of the table
BAR = 20  # characters


class Story:
    """A line for each run of records and for each event. On a terminal, a live bar runs below them."""

    def __init__(self, console: Console, recorder: Recorder, rate: float) -> None:
        self.say, self.recorder = console.print, recorder
        self.source, self.sink = DemoSource(stream.with_truth(RECORDS, rate, seed=0), self.catch_up), DemoSink()
        columns = (BarColumn(), MofNCompleteColumn(), "records", TimeRemainingColumn())
        self.progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self.task = self.progress.add_task("", total=RECORDS)
        self.block = "#" if console.options.ascii_only else "█"
        self.told = 0  # changes of alarms
        self.benched: set[str] = set()

    def begin(self, address: str) -> None:
        self.say(f"[bold]streamcot demo[/]: sorting {RECORDS:,} listings into {len(stream.CLASSES)} categories.")
        self.say(f"Each has two views, a title and an image embedding. Only {stream.LABELLED:.0%} get a label, late.")
        self.say("The twin learns from the same labels, but not from unlabelled listings.")
        self.say(f"Live page: [cyan]{address}/[/]   Metrics: [cyan]{address}/metrics[/]\n", soft_wrap=True)
        self.say("[bold] records  labels    twin  streamcot  true accuracy, with the gain in green")

    def catch_up(self) -> None:
        done, frame = len(self.sink.said["label"]), self.recorder.frame
        self.progress.update(self.task, completed=done)
        for alarm in self.sink.changes[self.told :]:
            colour = "red" if alarm.state == "raised" else "green"
            where = f" on {alarm.view}" if alarm.view else ""
            self.event(alarm.at, f"[{colour}]{alarm.kind} alarm {alarm.state}[/]{where}")
        self.told = len(self.sink.changes)
        if frame is None:
            return
        status = frame.reading.status
        benched = {name for name, view in status.monitoring.views.items() if view.weight < 0.5}
        for name in benched - self.benched:
            self.event(done, f"[yellow]{name} is benched[/]; the other view serves, and teaches it again")
        for name in self.benched - benched:
            self.event(done, f"[green]{name} is back[/]")
        self.benched = benched
        if done and done % ROW == 0:
            self.row(done, status.learning.labels_learned)
        if done == stream.FIRST_SWAP:
            self.event(done, "[bold magenta]Fault:[/] upstream swaps the image encoder, and tells nobody")
        if done == stream.DRIFT.start:
            self.event(done, "[bold magenta]Drift:[/] labels stop, and the look of each category drifts")

    def event(self, at: int, text: str) -> None:
        self.say(f"{at:>8,}  {text}")

    def row(self, done: int, labels: int) -> None:
        served, twin = self.sink.accuracy(self.source.truth, done - ROW, done)
        shared = round(min(served, twin) * BAR)
        bar = f"[blue]{self.block * shared}[/][green]{self.block * (round(served * BAR) - shared)}[/]"
        self.say(f"{done:>8,}{labels:>8,}{twin:>8.1%}[bold]{served:>11.1%}[/]  {bar}")

    def end(self, reading: Reading) -> None:
        records, fault = reading.status.records, stream.FIRST_SWAP
        self.say(f"\n[bold]Summary[/]: {records:,} records, {reading.status.learning.labels_learned:,} labels.")
        spans = {"Before the fault": fault} if records >= fault + ROW else {}
        if records >= stream.DRIFT.start + ROW:
            spans["Before the drift"] = stream.DRIFT.start
        if records:
            spans["At the end"] = records
        for name, stop in spans.items():
            served, twin = self.sink.accuracy(self.source.truth, max(0, stop - 2 * ROW), stop)
            self.say(f"  {name + ':':<18}[bold]{served:.1%}[/] right; the twin {twin:.1%}")
        if first := next((alarm for alarm in self.sink.changes if alarm.at > fault and alarm.state == "raised"), None):
            self.say(f"  {'First alarm:':<18}{first.at - fault:,} records after the fault")
            self.say(Padding.indent(escape(first.message), 20))
        self.say(f"  {'Alarms standing:':<18}{len(reading.status.monitoring.alarms)}")
        self.say("Next, on your own data: [bold]streamcot replay FILE --report report.html[/]")
