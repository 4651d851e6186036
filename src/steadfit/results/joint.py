"""The result of a fit in which groups share parameters."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from steadfit.data.arrays import Booleans, Floats
from steadfit.errors import InputError, MissingError
from steadfit.models.contract import Kernels
from steadfit.models.family import Family
from steadfit.optim import report
from steadfit.results.fit import Fit
from steadfit.results.intervals import (
    Bounds,
    check_interval_method,
    interval_ends,
    quantile,
    two_sided_chance,
)

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

    from steadfit.results.derived import Derived


class Membership(NamedTuple):
    """What a group's own `Fit` keeps of the joint fit."""

    key: int  # the same for all its groups
    group: int
    common: int  # the first columns of `root`, which stand for the shared values' errors
    root: Floats  # of the covariance of the public values
    freedom: float  # behind the errors


class JointFamily(Family):
    """A family whose parameters, but for the shared ones, have a row for each of so many groups."""

    def __init__(self, base: Family, shared: Sequence[str], count: int) -> None:
        self.base, self.shared, self.count, self.name = base, tuple(shared), count, base.name
        self.ceilings = getattr(base, "ceilings", {})
        self.parameters = tuple(
            p if p.name in shared else p._replace(size=count * (p.size or 1))
            for p in base.parameters
        )
        size = len(base.value_names)
        table = np.arange(count * size).reshape(count, size)
        #: Where each of the joint values lies in the table of groups by the base's values.
        self.sources = np.concatenate(
            [
                np.ravel(table[0 if n in shared else slice(None), at])
                for n, at in base.places.items()
            ]
        )
        self.kernels = Kernels.from_buffer_copy(base.kernels)
        self.kernels.n_public = self.sources.size

    @functools.cached_property
    def value_names(self) -> tuple[str, ...]:
        """Such as "K", "Vm[0]" for the first group's, and "center[0][1]" for its second value."""
        return self.labelled(range(self.count))

    def labelled(self, labels: Sequence[Any]) -> tuple[str, ...]:
        """A name for each value, with these labels for the groups."""
        return tuple(
            name + group + (f"[{k}]" if size else "")
            for name, size, *_ in self.base.parameters
            for group in ([""] if name in self.shared else [f"[{label}]" for label in labels])
            for k in range(size or 1)
        )

    def shared_places(self) -> dict[str, int]:
        """Where each shared value lies among the joint ones: for part of a row, in the first."""
        return {
            name: int(np.argmax(self.sources == k))
            for k, name in enumerate(self.base.value_names)
            if name in self.shared or name.partition("[")[0] in self.shared
        }

    def split(self, values: Floats, start: int = 0) -> dict[str, Any]:
        found = super().split(values, start)
        for name, size, *_ in self.base.parameters:
            if size and name not in self.shared:
                found[name] = found[name].reshape(self.count, size)
        return found

    def equation(self, x_names: Sequence[str], y_name: str) -> str:
        return self.base.equation(x_names, y_name)

    def __reduce__(self) -> tuple[Any, ...]:
        return JointFamily, (self.base, self.shared, self.count)


@dataclasses.dataclass(frozen=True)
class GroupTable:
    """The numbers of all the groups, each along the first axis."""

    fields: Floats  # those of a report
    values: Floats
    errors: Floats
    roots: Floats  # each group's `Membership.root`
    freedom: Floats
    common: int
    bounds: Bounds | None


class JointFit(Fit):
    """One fit of several groups. It is what `fit` returns when it is given `shared`.

    A shared parameter is one value, and any other has a row for each group. `fit[group]` is that
    group's own `Fit`, whose errors include those of the shared parameters.

    Attributes
    ----------
    groups : tuple
        The groups' labels in order: values of `by`, tuples of them, or places in a list.

    Examples
    --------
    >>> import steadfit as sf
    >>> table = {"run": list("aaabbb"), "t": [0, 1, 2] * 2, "v": [1, 3, 5, 4, 6, 8]}
    >>> fit = sf.fit("linear", "t", "v", data=table, by="run", shared=["slope"])
    >>> fit.groups, round(fit.params["slope"], 9), fit.params["intercept"].round(9)
    (('a', 'b'), 2.0, array([1., 4.]))
    >>> fit["b"].predict([3]).round(9)
    array([10.])
    """

    groups: tuple[Any, ...]
    _family: JointFamily
    _by: tuple[str, ...]
    _table: GroupTable
    _build: Callable[[int], Fit]
    _arrange: Callable[[], Any] | None = None
    _mentioned: Sequence[int] | None = None  # the only groups whose own errors are wanted
    _has_one_noise: bool
    _members: Sequence[int]  # the groups' places in the input, which may have had others
    _doubts: Sequence[str]  # those of `warnings` that are its own, and not its file's

    def __getstate__(self) -> dict[str, Any]:
        arrange = self._arrange and functools.partial(operator.getitem, [self._arrange()], 0)
        build = functools.partial(operator.getitem, list(self))
        return super().__getstate__() | {"_build": build, "_arrange": arrange}

    def _with(self, **facts: Any) -> "JointFit":
        return JointFit(self._family, self._method, self._report, vars(self) | facts)

    @property
    def shared(self) -> tuple[str, ...]:
        """The names of the shared parameters."""
        return self._family.shared

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[Fit]:
        return map(self._build, range(len(self)))

    @functools.cached_property
    def _numbers(self) -> dict[Any, int]:
        return {label: k for k, label in enumerate(self.groups)}

    def __getitem__(self, group: Any) -> Fit:
        """A group's curve or shape: by its label or, if the labels are no numbers, by its place."""
        if isinstance(group, Mapping) and group.keys() == set(self._by):
            group = operator.itemgetter(*self._by)(group)
        if not isinstance(group, Mapping | list) and group in self._numbers:
            return self._build(self._numbers[group])
        is_named = not self._by or isinstance(self.groups[0], str | tuple)
        if is_named and isinstance(group, int | np.integer) and -len(self) <= group < len(self):
            return self._build(int(group) % len(self))
        raise KeyError(f"There is no group {group!r} among {self.groups!r:.200}.")

    @property
    def _group_names(self) -> list[str]:
        return [
            ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
            for label in self.groups
        ]

    @functools.cached_property
    def model(self) -> tuple[Any, ...]:
        """Each group's fitted model."""
        return tuple(fit.model for fit in self)

    @property
    def inliers(self) -> Booleans:
        """Whether each row is an inlier, laid out as the input: a table's rows, or a list."""
        if self._arrange is None:
            raise MissingError("A fit from JSON holds no rows.")
        return self._arrange()

    @property
    def _public_root(self) -> Floats:
        table, common = self._table, self._table.common
        wanted = range(len(self)) if self._mentioned is None else self._mentioned
        count, size, own = *table.values.shape, table.roots.shape[2] - common
        root = np.zeros((count, size, common + own * len(wanted)))
        root[:, :, :common] = table.roots[:, :, :common]
        for k, group in enumerate(wanted):
            root[group, :, common + k * own :][:, :own] = table.roots[group, :, common:]
        return root.reshape(count * size, -1)[self._family.sources]

    @functools.cached_property
    def _value_freedom(self) -> Floats:
        """The degrees of freedom behind each value's error."""
        family = self._family
        freedom = self._table.freedom[family.sources // self._table.values.shape[1]]
        kinds = family.sources % self._table.values.shape[1]
        freedom[np.isin(kinds, kinds[list(family.shared_places().values())])] = self._error_freedom
        return freedom

    @property
    def pvalue(self) -> dict[str, Any]:
        """By parameter, the chance of a value this far from 0 if it were 0."""
        parts = self._part("values"), self._part("errors"), self._value_freedom
        return self._family.split(two_sided_chance(*parts))

    @functools.cached_property
    def _usual_interval(self) -> str:
        return "wald"

    def _interval_ends(self, level: float, method: str | None) -> tuple[Floats, Floats]:
        """The profile is that of the shared values. The others keep their plain intervals."""
        check_interval_method(method := method or self._usual_interval)
        if method == "bootstrap":
            raise InputError('A joint fit has "wald" and "profile" intervals, but no bootstrap.')
        distinct, index = np.unique(self._value_freedom, return_inverse=True)
        parts = self._part("values"), self._part("errors"), quantile(level, distinct)[index]
        plain = interval_ends(self._family, *parts, self._limits)
        if method == "wald":
            return plain
        if not hasattr(self._build, "profile"):
            raise MissingError('This fit holds no rows, so it has only "wald" intervals.')
        ends = self._build.profile(self._quantile(level))
        ends = ends[:, self._family.sources % ends.shape[1]]
        lower, upper = np.where(np.isnan(ends), plain, ends)
        return lower, upper

    def derive(self, expression: str) -> "Derived":
        """A formula in the parameters, with its error.

        A parameter that is not shared gives a value for each group, as in "Vm/K". An index
        chooses a group by its place, as in "radius[0] - radius[1]".
        """
        from steadfit.results.joint_derived import derive_jointly

        return derive_jointly(self, expression)

    def predict(self, x: ArrayLike) -> Floats:
        """Every group's curve at the same x: a row for each."""
        return np.array([fit.predict(x) for fit in self])

    def band(
        self, x: ArrayLike, level: float = 0.95, kind: str = "confidence"
    ) -> tuple[Floats, Floats]:
        """The (lower, upper) limits of every group's curve at the same x: a row for each."""
        lower, upper = zip(*(fit.band(x, level, kind) for fit in self), strict=True)
        return np.array(lower), np.array(upper)

    def _of_one_group(self, *arguments: Any, **keywords: Any) -> NoReturn:
        """This belongs to one group: call it on `fit[group]`."""
        raise InputError(f"That belongs to one group. Call it on fit[{self.groups[0]!r}].")

    residuals = invert = components = _of_one_group
    peaks = contacts = property(_of_one_group)

    def to_frame(self) -> "pl.DataFrame":
        """A table with a row for each group: its values, errors, intervals, counts and noise."""
        import polars as pl

        from steadfit.results.joint_summary import group_records

        return pl.DataFrame(group_records(self), infer_schema_length=None)

    def plot(self, ax: "Axes | None" = None, log: str | None = None) -> "Axes":
        """Draw each group's data and model in a colour of its own."""
        from steadfit.plot.joint import plot_joint

        return plot_joint(self, ax, log)


def combined_report(table: GroupTable, family: JointFamily, r2: float) -> Floats:
    """The fields of all the groups together, then the joint values and their errors."""
    fields = table.fields.copy()
    inliers, rmse = fields[:, report.N_INLIERS], fields[:, report.RMSE]
    # A group that its method weighted counts by its plain residuals, as it would alone.
    for k in np.flatnonzero(fields[:, report.IS_UNEVEN] == report.WEIGHTED).tolist():
        fields[k, [report.IS_UNEVEN, report.SUM_SQUARES]] = 1, inliers[k] * rmse[k] ** 2
        spare = max(fields[k, report.FREEDOM], 1.0)
        fields[k, [report.SCALE, report.NEW_NOISE]] = rmse[k] * math.sqrt(inliers[k] / spare)
    total = fields[np.argmax(fields[:, report.N] - inliers)].copy()
    summed = [report.N, report.N_INLIERS, report.N_TRIALS]
    summed += [report.FREEDOM, report.FITTED, report.SUM_SQUARES]
    total[summed] = fields[:, summed].sum(axis=0)
    total[report.FORM_ERROR] = fields[:, report.FORM_ERROR].max()
    limited = fields[:, report.THRESHOLD]
    total[report.THRESHOLD] = max(limited[np.isfinite(limited)], default=math.inf)
    total[report.RMSE] = math.sqrt(inliers @ rmse**2 / inliers.sum())
    with np.errstate(all="ignore"):
        spare = np.nansum(fields[:, report.SCALE] ** 2 * fields[:, report.FREEDOM])
        total[report.SCALE] = np.sqrt(spare / total[report.FREEDOM])
        # The geometric mean makes one Gaussian likelihood equal the product of the groups' own.
        total[report.NEW_NOISE] = np.exp(
            inliers @ np.log(fields[:, report.NEW_NOISE]) / inliers.sum()
        )
    total[report.R2] = r2
    parts = (part.ravel()[family.sources] for part in (table.values, table.errors))
    return np.concatenate([total, *parts])


def joint_fit(
    base: Family, shared: Sequence[str], method: Any, table: GroupTable, r2: float, **facts: Any
) -> JointFit:
    """The result with these groups' numbers, and these further attributes."""
    family = JointFamily(base, shared, len(table.values))
    if table.bounds is not None:
        facts["_limits"] = tuple(ends[family.sources % ends.size] for ends in table.bounds)
    return JointFit(family, method, combined_report(table, family, r2), facts | {"_table": table})
