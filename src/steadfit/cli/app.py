"""The commands and their help. Each imports the engine only when it runs."""

from typing import Annotated

import typer

from steadfit import __version__
from steadfit.cli import detect_flags, flags, relation_flags
from steadfit.cli.console import reporting

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich takes longer to import than the help may take in all
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _model_names(incomplete: str) -> list[str]:
    from steadfit.cli.catalogue import model_names

    return [name for name in model_names() if name.startswith(incomplete)]


Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A name from 'steadfit models', a sum of curves, or a formula in x.",
        autocompletion=_model_names,
    ),
]
Files = Annotated[
    list[str],
    typer.Argument(metavar="FILE", help="Tables, point clouds or images; - is standard input."),
]


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"steadfit {__version__}")
        raise typer.Exit


@app.callback()
def steadfit(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", callback=_show_version, is_eager=True),
    ] = False,
) -> None:
    """Fit curves and shapes to noisy data, with no threshold.

    \b
    Examples:
      steadfit fit circle examples/circle.csv --plot circle.png
      steadfit fit "a*exp(-k*x) + c" examples/decay.csv --json
      steadfit detect circle examples/coins.png --table coins.csv
      steadfit fit --help

    The exit status is 0, 1 if there is no fit, or 2 for bad input.
    """


@app.command()
@flags.with_groups
def fit(
    model: Model,
    files: Files,
    choosing: flags.Choosing,
    joining: flags.Joining,
    writing: flags.Writing,
    asking: flags.Asking,
    methods: flags.Methods,
    steering: flags.Steering,
    curves: flags.Curves,
    reading: flags.Reading,
) -> None:
    """Fit one curve or shape to each file or group.

    \b
    Examples:
      steadfit fit circle points.csv --plot circle.png
      steadfit fit linear runs.xlsx --x time --y length --out residuals.csv
      steadfit fit gaussian+linear spectrum.txt --x nm --y counts --where nm=530:555
      steadfit fit hill assay.csv --x dose --y response --by drug --table ic50.csv
      steadfit fit "Vm*conc/(K+conc)" rates.csv --y rate --by state --shared K
      steadfit fit circle tree.laz --where z=1.25:1.35 --derive diameter=2*radius
      steadfit fit fourier1 trace.xlsx --x 0 --y 1 --period 360
      steadfit fit sphere scans/*.xyz --fix radius=0.05 --json
    """
    from steadfit.cli.fit_command import run

    with reporting():
        groups = choosing, joining, writing, asking, methods, steering, curves, reading
        raise typer.Exit(run(model, files, *groups))


@app.command()
@flags.with_groups
def detect(
    shapes: Annotated[
        str,
        typer.Argument(
            metavar="SHAPES", help="One, or several as plane,cylinder.", autocompletion=_model_names
        ),
    ],
    files: Files,
    choosing: flags.Choosing,
    writing: flags.Writing,
    asking: relation_flags.Relating,
    finding: detect_flags.Finding,
    methods: flags.Methods,
    steering: flags.Steering,
    reading: flags.Reading,
) -> None:
    """Find every instance of some shapes, in points or in an image.

    \b
    Examples:
      steadfit detect circle coins.png --table coins.csv --plot found.png
      steadfit detect plane,cylinder scan.ply --out labelled.ply
      steadfit detect plane room.pcd --within normal=z:80:90
    """
    from steadfit.cli.detect_command import run

    with reporting():
        groups = choosing, writing, asking, finding, methods, steering, reading
        raise typer.Exit(run(shapes, files, *groups))


@app.command()
@flags.with_groups
def compare(
    model: Model,
    files: Files,
    choosing: flags.Choosing,
    writing: flags.Reporting,
    methods: flags.Methods,
    steering: flags.Steering,
    curves: flags.Curves,
    reading: flags.Reading,
) -> None:
    """Fit by every method side by side, or fit several models: linear,poly2.

    For one model --method takes a list, and each setting goes to the methods that have it.

    \b
    Examples:
      steadfit compare linear runs.csv --plot methods.png
      steadfit compare linear,poly2,exponential runs.csv
      steadfit compare circle points.csv --method lsq,ransac --threshold 0.1 --json
    """
    from steadfit.cli.compare_command import run

    with reporting():
        groups = choosing, writing, methods, steering, curves, reading
        raise typer.Exit(run(model, files, *groups))


@app.command()
def models() -> None:
    """List the models and their parameters."""
    from steadfit.cli.catalogue import catalogue

    print(catalogue())


@app.command(name="compile")
def compile_all(
    processes: Annotated[flags.Count, flags.flag("N", "How many; one a core by default.")] = None,
) -> None:
    """Compile everything now, so that no later fit waits.

    The result goes in STEADFIT_CACHE_DIR if that is set, else beside the package, else in the
    user's cache folder. It is used on processors of the same kind.
    """
    from steadfit.cli.compile_command import run

    with reporting():
        run(processes)
