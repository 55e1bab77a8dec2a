"""The commands. Each imports its work late, so that `--help` stays quick."""

import csv
import io
import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import typer

import bootvit
from bootvit.plugins import installed
from bootvit.text import inert

app = typer.Typer(
    help="Train vision transformers on small data beside an agent CNN, and study what matters.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Out = Annotated[str, typer.Option("--out", metavar="DIR", help="A folder, or an s3:// or gs:// address.")]
StudyName = Annotated[str, typer.Argument(metavar="NAME|STUDY.yaml")]
RunFolder = Annotated[str, typer.Argument(metavar="RUN_DIR")]
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[key=value ...]")]
Reuse = Annotated[
    list[str] | None, typer.Option("--reuse", metavar="DIR", help="Take finished runs from this output; may repeat.")
]
Best = Annotated[bool, typer.Option("--best", help="Take a study's best run, chosen on the validation split.")]
Arm = Annotated[str | None, typer.Option("--arm", metavar="NAME", help="With --best: the best of this arm.")]
Where = Annotated[
    list[str] | None,
    typer.Option("--where", metavar="KEY=VALUE", help="With --best: the data.source or data.fraction; may repeat."),
]


def _load(plugins: list[str] | None) -> None:
    for plugin in plugins or []:
        bootvit.load_plugin(plugin)


Plugins = Annotated[
    list[str] | None,
    typer.Option("--plugin", metavar="FILE|FOLDER|MODULE", callback=_load, help="Your own code to load; may repeat."),
]


def _place_and_overrides(words: list[str] | None) -> tuple[str | None, list[str]]:
    words = words or []
    return (words[0], words[1:]) if words and not re.match(r"[\w. ]*=", words[0]) else (None, words)


def _chosen(run: str, best: bool, arm: str | None, where: list[str] | None) -> str:
    if best:
        return bootvit.best_run(run, arm, where or [])
    if arm is not None or where:
        raise bootvit.InputError("--arm and --where narrow the choice of a best run. Add --best.")
    return run


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. Run the same command to resume.", file=sys.stderr)
        raise typer.Exit(130) from None


@app.command()
def train(
    out: Out,
    words: Annotated[list[str] | None, typer.Argument(metavar="[RECIPE.yaml] [key=value ...]")] = None,
    plugin: Plugins = None,
) -> None:
    """Train one run, without Ray. Run it again to resume."""
    from bootvit.cli.run_display import print_run, run_progress

    recipe, words = _place_and_overrides(words)
    with _resumable(), run_progress() as progress:
        record = bootvit.train(recipe, words, out=out, progress=progress)
    print_run(record, out)
    if record.status != "completed":
        raise typer.Exit(1)


@app.command()
def predict(
    run: RunFolder,
    images: Annotated[list[str], typer.Argument(metavar="IMAGE_OR_FOLDER ...")],
    best: Best = False,
    arm: Arm = None,
    where: Where = None,
    plugin: Plugins = None,
) -> None:
    """Classify images with a finished run. Prints CSV: path, label, probability."""
    run = _chosen(run, best, arm, where)
    rows = [(inert(path), inert(label), f"{chance:.6f}") for path, label, chance in bootvit.predict(run, images)]
    sys.stdout.reconfigure(errors="surrogateescape")  # type: ignore[union-attr]  # a path comes out as it went in
    csv.writer(sys.stdout, lineterminator="\n").writerows([("path", "label", "probability"), *rows])


@app.command()
def evaluate(
    run: RunFolder,
    words: Annotated[list[str] | None, typer.Argument(metavar="[DATA] [key=value ...]")] = None,
    best: Best = False,
    arm: Arm = None,
    where: Where = None,
    plugin: Plugins = None,
) -> None:
    """Score a finished run, class by class, on its own held-out images or on others."""
    from bootvit.cli.run_display import print_evaluation

    print_evaluation(bootvit.evaluate(_chosen(run, best, arm, where), *_place_and_overrides(words)))


@app.command()
def export(
    run: RunFolder,
    out: Out,
    onnx: Annotated[bool, typer.Option("--onnx", help="Write model.onnx too.")] = False,
    best: Best = False,
    arm: Arm = None,
    where: Where = None,
    plugin: Plugins = None,
) -> None:
    """Write the ViT alone, as safetensors that timm loads, with its class names and preprocessing."""
    print(*bootvit.export(_chosen(run, best, arm, where), out=out, onnx=onnx), sep="\n")


@app.command()
def study(
    name: StudyName,
    out: Out,
    overrides: Overrides = None,
    reuse: Reuse = None,
    address: Annotated[str | None, typer.Option(help="A running Ray cluster: HOST:PORT or auto.")] = None,
    plugin: Plugins = None,
) -> None:
    """Run a study and write its report. Run it again to resume it, or with a changed space for another round."""
    from bootvit.cli.study_display import print_status, study_progress

    with _resumable(), study_progress() as progress:
        result = bootvit.run_study(
            name, overrides or [], out=out, reuse=reuse or [], address=address, progress=progress
        )
    print_status(result)


@app.command()
def plan(
    name: StudyName,
    overrides: Overrides = None,
    out: Annotated[str | None, typer.Option("--out", metavar="DIR", help="Price only what this output lacks.")] = None,
    reuse: Reuse = None,
    plugin: Plugins = None,
) -> None:
    """Check a study, and print its runs and estimated cost. Starts no Ray."""
    from bootvit.cli.study_display import print_plan

    print_plan(bootvit.plan(name, overrides or [], out=out, reuse=reuse or []))


@app.command()
def status(out: Annotated[str, typer.Argument(metavar="DIR")]) -> None:
    """Show how far a study or a run has come."""
    from bootvit.cli.study_display import print_status

    print_status(bootvit.status(out))


@app.command()
def report(
    sources: Annotated[list[str], typer.Argument(metavar="DIR|TABLE ...")],
    out: Out,
    metric: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to analyse.")] = None,
    direction: Annotated[Literal["max", "min"] | None, typer.Option(help="Which way the metric is better.")] = None,
    threshold: Annotated[float | None, typer.Option(help="The spread above which a factor matters.")] = None,
    settings: Annotated[
        str | None, typer.Option(metavar="A,B,...|none", help="The columns of your own table that hold settings.")
    ] = None,
    layout: Annotated[
        str | None, typer.Option(metavar="FILE", help="Tables, curves and labels: a study file, or its report block.")
    ] = None,
) -> None:
    """Write a report from results."""
    import bootvit_analysis

    names = None if settings is None else [] if settings == "none" else [name.strip() for name in settings.split(",")]
    page = bootvit_analysis.report(
        sources, out, metric=metric, direction=direction, threshold=threshold, settings=names, layout=layout
    )
    print(f"Report: {page}")


@app.command()
def doctor(
    device: Annotated[Literal["auto", "cpu", "cuda", "mps"], typer.Option(help="The device to check.")] = "auto",
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="CHECK", help="A name from the table's first column; may repeat."),
    ] = None,
) -> None:
    """Check and time this machine's devices, without Ray. Prints a table for a bug report."""
    checkup = bootvit.doctor(device, only or (), progress=lambda check: print(f"Checking: {check}", file=sys.stderr))
    print(checkup)
    if not checkup.passed:
        raise typer.Exit(1)


@app.command("list")
def list_everything(plugin: Plugins = None) -> None:
    """List the shipped studies, the methods, and the networks with their sizes (the paper's Table 2)."""
    from bootvit.cli.study_display import print_catalogue

    print_catalogue(bootvit.catalogue())


@app.command()
def copy(name: str, to: Annotated[str, typer.Argument(metavar="[FILE|DIR]")] = ".") -> None:
    """Copy a shipped study, to edit it."""
    print(bootvit.copy_study(name, to))


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up now, since a progress bar replaces it


def main() -> None:
    # On Windows a redirected output has a legacy code page, with no α and few class names.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    log = logging.getLogger("bootvit")
    log.addHandler(_Notes())
    log.setLevel(logging.INFO)
    log.propagate = False
    own = set(typer.main.get_group(app).commands)
    for name, command in installed("commands").items():
        if name not in own:
            app.command(name)(command)
    try:
        app(prog_name="bootvit")
    except (bootvit.InputError, bootvit.StudyError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, bootvit.InputError) else 1)
