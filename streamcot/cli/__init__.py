"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from streamcot.errors import UserError

app = typer.Typer(
    help="Learn from live multi-view streams with few labels.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # Those print local variables, passwords among them.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

Config = Annotated[Path | None, Argument(metavar="CONFIG", help="A YAML file of settings.")]
ConfigFlag = Annotated[Path | None, Option("--config", metavar="C", help="A YAML file of settings.")]
Output = Annotated[str | None, Option(metavar="OUT", help="Write them here, as JSON Lines; - is standard output.")]
Brokers = Annotated[str | None, Option(metavar="H:P", help="Kafka brokers, separated by commas.")]
Topic = Annotated[str | None, Option(metavar="T", help="The topic of records.")]
LabelsTopic = Annotated[str | None, Option(metavar="T", help="A topic of labels.")]
PredictionsTopic = Annotated[str | None, Option(metavar="T", help="By default <topic>.predictions.")]
Role = Annotated[str | None, Option(metavar="R", help="In a fleet: scorer or learner. By default one process is both.")]
Group = Annotated[str | None, Option(metavar="G", help="The consumer group; by default streamcot.<topic>.")]
Port = Annotated[int | None, Option(metavar="N", help="For /metrics, health checks and the page; by default 9464.")]
Report = Annotated[Path | None, Option(metavar="OUT.html", help="Write a page of accuracy, drift and alarms.")]
State = Annotated[Path, Option("--state", metavar="DIR", envvar="STREAMCOT_STATE", help="The state directory.")]
_FILE_HELP = "JSON Lines, CSV or Parquet, gzipped or not, or a folder of parts; - is standard input."


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("streamcot", version("streamcot"))
        raise typer.Exit


_VERSION = Option("--version", callback=_show_version, is_eager=True, help="Show the version.")


@app.callback()
def _options(version: Annotated[bool, _VERSION] = False) -> None:
    pass


@app.command()
def demo(
    port: Port = None,
    report: Annotated[Path | None, Option(metavar="OUT.html", help="The page; by default a temporary file.")] = None,
    rate: Annotated[float, Option(min=0, metavar="N", help="Records a second; 0 is as fast as it goes.")] = 1000,
) -> None:
    """Watch the daemon learn, break and recover, with no broker."""
    from streamcot.cli.demonstrating import show
    from streamcot.settings.loading import load

    show(load(port=port), rate, report)


@app.command()
def run(
    config: Config = None,
    config_flag: ConfigFlag = None,
    brokers: Brokers = None,
    topic: Topic = None,
    labels_topic: LabelsTopic = None,
    predictions_topic: PredictionsTopic = None,
    group: Group = None,
    state: Annotated[Path | None, Option(metavar="DIR", help="By default streamcot-state/<topic>.")] = None,
    port: Port = None,
    role: Role = None,
) -> None:
    """Serve predictions from Kafka, learning as labels come.

    Flags override STREAMCOT_* variables, which override CONFIG. SIGTERM saves and exits.
    """
    from streamcot.cli.serving import serve
    from streamcot.settings.loading import load

    topics = {"topic": topic, "labels_topic": labels_topic, "predictions_topic": predictions_topic}
    flags = {"brokers": brokers, "group": group, "state": state, "port": port, "role": role}
    serve(load(config or config_flag, os.environ, **flags, **topics))


@app.command()
def replay(
    file: Annotated[str, Argument(metavar="FILE", help=_FILE_HELP)],
    config: ConfigFlag = None,
    predictions: Output = None,
    alarms: Output = None,
    queries: Output = None,
    explain: Annotated[bool, Option("--explain", help="Add each view's label, the twin's and the accuracy.")] = False,
    report: Report = None,
    state: Annotated[Path | None, Option(metavar="DIR", help="Start from the state here, and save to it.")] = None,
    label_share: Annotated[
        float | None,
        Option(min=0, max=1, metavar="SHARE", help="Learn from this share of the labels, and score on the rest."),
    ] = None,
    labeller: Annotated[
        bool, Option("--labeller", help="Learn only the labels that are asked for. --label-share sets the budget.")
    ] = False,
    label_delay: Annotated[int, Option(min=0, metavar="N", help="Hold each label back for N records.")] = 0,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Draws the labels for --label-share.")] = 0,
) -> None:
    """Run the same engine over a file, never looking ahead.

    Exits with 1 if some lines could not be used, and with 2 if it could not run.
    """
    from streamcot.cli.replaying import NO_BUDGET, play
    from streamcot.joins.trial import Trial
    from streamcot.settings.loading import load

    budget = label_share if labeller and label_share else None
    settings = load(config, output__explain=explain or None, labels__ask_share=budget)
    # The daemon's own settings name its state, which a trial run over a file must not learn into unasked.
    settings = settings.model_copy(update={"state": state})
    if labeller and (label_share == 0 or not settings.labels.asks):
        raise UserError(f"{NO_BUDGET}, or give --label-share above 0")
    shown = 0 if labeller else 1 if label_share is None else label_share
    trial = Trial(shown, label_delay, seed, labeller) if shown < 1 or label_delay else None
    raise typer.Exit(play(file, settings, predictions, alarms, queries, report, trial))


@app.command()
def train(
    files: Annotated[list[str], Argument(metavar="FILE...", help="JSON Lines, CSV or Parquet, as for `replay`.")],
    state: State,
    config: ConfigFlag = None,
) -> None:
    """Learn from labelled history, in any order, into a state that `run` or `replay` starts from.

    Exits with 1 if some lines could not be used, and with 2 if it could not run.
    """
    from streamcot.cli.training import train
    from streamcot.settings.loading import load

    raise typer.Exit(train(files, load(config), state))


@app.command()
def check(
    config: Config = None,
    config_flag: ConfigFlag = None,
    brokers: Brokers = None,
    topic: Topic = None,
    labels_topic: LabelsTopic = None,
    predictions_topic: PredictionsTopic = None,
    group: Group = None,
    role: Role = None,
) -> None:
    """Validate the settings and sample the topics, writing nothing."""
    from streamcot_connectors import kafka

    from streamcot.cli.states import with_saved
    from streamcot.settings.loading import load
    from streamcot.state.disk import state_directory

    topics = {"topic": topic, "labels_topic": labels_topic, "predictions_topic": predictions_topic}
    settings = load(config or config_flag, os.environ, brokers=brokers, group=group, role=role, **topics)
    settings = with_saved(settings, None if settings.role == "scorer" else state_directory(settings))
    raise typer.Exit(0 if kafka.check(settings) else 1)


@app.command()
def snapshots(state: State) -> None:
    """List the snapshots in a state directory."""
    from streamcot.cli.states import show

    show(state)


@app.command()
def rollback(
    number: Annotated[int, Argument(metavar="NUMBER", help="A snapshot, as `snapshots` lists it.")],
    state: State,
) -> None:
    """Go back to a snapshot's model, skipping the labels since.

    Stop the daemon first. It then goes on from where it stopped, and answers nothing twice.
    """
    from streamcot.cli.states import go_back

    go_back(state, number)


@app.command()
def accept(
    state: State,
    view: Annotated[str | None, Argument(metavar="[VIEW]", help="Without one, the alarms that name no view.")] = None,
) -> None:
    """Tell a running daemon that a change is meant.

    Its alarms clear, and the view as it is now becomes usual. In a fleet, run this where the learner's state is.
    """
    from streamcot.runtime.accepting import request

    cleared = [alarm.kind for alarm in request(state, view)]
    if view is not None:
        print(f'View "{view}" is taken for usual as it is now.')
    print(f"Alarms cleared: {', '.join(cleared)}." if cleared else "No such alarm stood.")


@app.command()
def generate(
    records: Annotated[int, Option(min=0, metavar="N", help="How many; 0 is no end.")] = 24_000,
    rate: Annotated[float, Option(min=0, metavar="N", help="Records a second; 0 is as fast as it goes.")] = 0,
    seed: Annotated[int, Option(min=0, metavar="N", help="Draws the records and labels.")] = 0,
    brokers: Brokers = None,
    topic: Annotated[str | None, Option(metavar="T", help="Send to this topic, and create it if need be.")] = None,
) -> None:
    """Write the demo's stream to standard output, or to Kafka."""
    from streamcot.demo.stream import messages
    from streamcot.settings.loading import load

    batches = messages(records, rate, seed)
    if topic:
        from streamcot_connectors import kafka

        kafka.produce(load(brokers=brokers, topic=topic), batches)
    elif brokers:
        raise UserError("--brokers needs --topic, the topic to send made-up records to")
    else:
        for batch in batches:
            typer.echo(b"\n".join(value for _, value in batch))


def main() -> None:
    # The matrices are small, so more threads only spin. The libraries read these as they load.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # Looking for them reads every package's metadata.
    gc.set_threshold(200_000)  # Imports and batches make many objects, hardly any of them in a cycle.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="streamcot")
    except (UserError, OSError) as error:
        named = isinstance(error, OSError) and error.filename
        print("streamcot:", f"{error.filename}: {error.strerror}" if named else error, file=sys.stderr)  # type: ignore[union-attr]
        sys.exit(2)
    finally:
        gc.freeze()  # The exit would otherwise search all objects for cycles, several times.
