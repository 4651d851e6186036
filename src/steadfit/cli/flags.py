"""The flags, in groups that the commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer


def flag(metavar: str, text: str, *names: str, choices: Sequence[str] = ()) -> Any:
    """An option with a value. `choices` are offered by the shell's completion."""

    def complete(incomplete: str) -> list[str]:
        return [choice for choice in choices if choice.startswith(incomplete)]

    return typer.Option(
        *names, metavar=metavar, help=text, autocompletion=complete if choices else None
    )


Text = str | None
Texts = list[str] | None
Number = float | None
Count = int | None
METHOD_NAMES = (
    *("auto", "lsq", "huber", "cauchy", "tukey", "ransac", "hough"),
    *("quantile", "minzone", "inscribed", "circumscribed"),
)
SOLVER_NAMES = "auto", "normal", "qr", "svd"


@dataclasses.dataclass(frozen=True)
class Choosing:
    """Which columns and rows to fit."""

    x: Annotated[
        Texts, flag("COL", "Column of x: a name, a position from 0, or 'Chan*0.0274'.", "--x", "-x")
    ] = None
    y: Annotated[Text, flag("COL", "Column of y.", "--y", "-y")] = None
    columns: Annotated[Text, flag("A,B,C", "All the columns to fit, y last.")] = None
    where: Annotated[Texts, flag("COL=..", "Rows to fit: z=1.25:1.35, t=5: or site=A,B.")] = None
    by: Annotated[Texts, flag("A,B", "Fit each group of rows by itself.")] = None


@dataclasses.dataclass(frozen=True)
class Joining:
    """What makes one fit of all the files and groups."""

    shared: Annotated[Texts, flag("A,B", "Fit all groups or files at once, sharing these.")] = None


@dataclasses.dataclass(frozen=True)
class Reporting:
    """Where the results go."""

    json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each fit.")] = False
    plot: Annotated[Path | None, flag("FILE", "Draw a picture: .png, .svg or .pdf.")] = None
    table: Annotated[Path | None, flag("FILE", "Write a row for each fit: .csv, .parquet.")] = None


@dataclasses.dataclass(frozen=True)
class Writing(Reporting):
    """The same, for a command that gives each row one residual."""

    out: Annotated[
        Path | None, flag("FILE", "Write each row with its residual: .csv, .parquet, .ply, .las.")
    ] = None


@dataclasses.dataclass(frozen=True)
class Deriving:
    """Further values to work out from any fit."""

    derive: Annotated[Texts, flag("EXPR", "A value with its error: 'diameter=2*radius'.")] = None


@dataclasses.dataclass(frozen=True)
class Asking(Deriving):
    """The same, and those that only a curve has."""

    predict: Annotated[Texts, flag("X", "A curve's value at X, with its interval.")] = None
    invert: Annotated[Texts, flag("Y", "The x at which a curve reaches Y.")] = None
    interval: Annotated[
        Text, flag("KIND", "wald, profile or bootstrap.", choices=("wald", "profile", "bootstrap"))
    ] = None


@dataclasses.dataclass(frozen=True)
class Methods:
    """The method and its settings, under the names of the method objects' fields."""

    method: Annotated[
        Text, flag("NAME", f"{', '.join(METHOD_NAMES)}; auto by default.", choices=METHOD_NAMES)
    ] = None
    threshold: Annotated[Number, flag("R", "An inlier's largest residual; selects ransac.")] = None
    confidence: Annotated[Number, flag("P", "ransac: the chance of a clean sample.")] = None
    max_trials: Annotated[Count, flag("N", "ransac: the most samples to draw.")] = None
    min_inliers: Annotated[Number, flag("N", "ransac: fail below this count or share.")] = None
    stop_inliers: Annotated[Number, flag("N", "ransac: stop at this count or share.")] = None
    solver: Annotated[Text, flag("NAME", "lsq: normal, qr or svd.", choices=SOLVER_NAMES)] = None
    delta: Annotated[Number, flag("R", "huber: where the loss turns linear.")] = None
    scale: Annotated[Number, flag("R", "cauchy: the loss's scale.")] = None
    cutoff: Annotated[Number, flag("R", "tukey: the residual that has no weight.")] = None
    resolution: Annotated[Number, flag("R", "hough: the size of a cell.")] = None
    q: Annotated[
        Number, flag("SHARE", "quantile: the share below the curve.", "--quantile", "-q")
    ] = None
    min_votes: Annotated[Count, flag("N", "hough: the fewest votes for a peak.")] = None


@dataclasses.dataclass(frozen=True)
class Steering:
    """What is known about the model and the noise."""

    fix: Annotated[Texts, flag("NAME=V", "Hold or tie: radius=0.05, width2=width1.")] = None
    bound: Annotated[Texts, flag("NAME=LO:HI", "Limit a parameter: radius=10:40.")] = None
    within: Annotated[
        Texts, flag("NAME=AXIS:DEG", "Limit a direction: normal=z:10, normal=z:80:90 for walls.")
    ] = None
    start: Annotated[Texts, flag("NAME=V", "A starting value.")] = None
    weights: Annotated[Text, flag("COL", "Column of relative weights.")] = None
    sigma: Annotated[Text, flag("COL|V", "Known deviation of y, or 'poisson' for counts.")] = None
    normals: Annotated[Text, flag("A,B,C", "Columns of the points' normals.")] = None
    features: Annotated[
        Text, flag("KIND", "An image's points: edges or strokes.", choices=("edges", "strokes"))
    ] = None
    pixel_size: Annotated[Number, flag("LENGTH", "An image's scale: the length of a pixel.")] = None
    polarity: Annotated[
        Text, flag("KIND", "An image's shape is dark or bright inside.", choices=("dark", "bright"))
    ] = None
    min_distance: Annotated[Number, flag("LENGTH", "In an image, the least between centres.")] = (
        None
    )
    outline: Annotated[Text, flag("FILE", "For the shape template: its vertices or image.")] = None
    open_outline: Annotated[
        bool, typer.Option("--open-outline", help="Do not join its last vertex to its first.")
    ] = False
    seed: Annotated[int, flag("N", "Seed of the random search.")] = 0
    threads: Annotated[Count, flag("N", "Threads for large data; all cores by default.")] = None


@dataclasses.dataclass(frozen=True)
class Curves:
    """What only a curve has."""

    x_sigma: Annotated[Text, flag("COL|V", "Known deviation of x.")] = None
    xy_correlation: Annotated[Text, flag("COL|V", "Correlation of the errors in x and y.")] = None
    covariance: Annotated[Text, flag("FILE", "Covariance matrix of y; --sigma adds to it.")] = None
    l1: Annotated[Text, flag("V|cv", "Lasso penalty; cv chooses it.")] = None
    l2: Annotated[Text, flag("V|cv", "Ridge penalty; cv chooses it.")] = None
    period: Annotated[Number, flag("X", "The period of fourier1, fourier2, ...")] = None
    origin: Annotated[Number, flag("X", "Where an exponential has its amplitude.")] = None
    count: Annotated[Count, flag("N", "How many peaks; found if left out.")] = None
    peak: Annotated[
        Text, flag("NAME", "The peaks' shape: gaussian, voigt, ...", "--peak", "--shape")
    ] = None
    baseline: Annotated[Text, flag("NAME", "Under peaks: spline, linear, none, ...")] = None
    knots: Annotated[Count, flag("N", "The knots of a spline.")] = None
    breaks: Annotated[Count, flag("N", "The breaks of segmented; found if left out.")] = None
    log: Annotated[
        Text, flag("AXES", "Logarithmic axes: x, y, xy, none.", choices=("x", "y", "xy", "none"))
    ] = None


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read a file, under the names of `read`'s keywords."""

    sheet: Annotated[Text, flag("NAME", "A workbook's sheet, or its position from 0.")] = None
    separator: Annotated[Text, flag("CHAR", "Between cells: a character, tab or space.")] = None
    decimal: Annotated[Text, flag("MARK", "The decimal mark: . or ,")] = None
    date_order: Annotated[
        Text, flag("ORDER", "dmy, mdy or ymd.", choices=("dmy", "mdy", "ymd"))
    ] = None
    clock: Annotated[Text, flag("PARTS", "What 12:30 is: h:m or m:s.", choices=("h:m", "m:s"))] = (
        None
    )
    encoding: Annotated[Text, flag("NAME", "A text file's encoding.")] = None


def given(group: Any) -> dict[str, Any]:
    """The flags of a group that were set."""
    return {name: value for name, value in vars(group).items() if value is not None}


def with_groups(command: Callable[..., Any]) -> Callable[..., Any]:
    """Show Typer the flags of each of a command's groups as parameters of their own."""
    signature = inspect.signature(command)
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in signature.parameters.items():
        if dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def gathered(**values: Any) -> Any:
        made = {
            name: group(*(values.pop(field.name) for field in dataclasses.fields(group)))
            for name, group in groups.items()
        }
        return command(**made, **values)

    flat = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    gathered.__signature__ = signature.replace(parameters=flat)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gathered
