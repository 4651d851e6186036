"""A joint fit as a JSON document, and back. It holds the document of each group's fit."""

import functools
import math
import operator
from typing import Any

import numpy as np

from steadfit.optim import report
from steadfit.results.fit import Fit
from steadfit.results.joint import GroupTable, JointFit, joint_fit

_FIGURES = (
    *("params", "stderr", "pvalue", "n", "n_inliers", "n_skipped", "scale", "rmse", "r2"),
    *("form_error", "rss", "aic", "bic", "chi_square", "warnings"),
)
_FACTS = "by", "has_one_noise", "skipped", "bounded"


def joint_document(fit: JointFit, documents: list[dict[str, Any]]) -> dict[str, Any]:
    """The document, given those of the groups."""
    return {
        **{key: documents[0][key] for key in ("format", "model", "model_settings")},
        "method": fit.method.name,
        "shared": fit.shared,
        "groups": fit.groups,
        **{name: getattr(fit, name) for name in _FIGURES},
        "interval": fit.interval(),
        "fits": documents,
        "state": {name: getattr(fit, f"_{name}") for name in _FACTS},
    }


def restore_joint(document: dict[str, Any], fits: list[Fit]) -> JointFit:
    """The joint fit, given its groups' fits."""
    first, state = fits[0], document["state"]
    parts = (
        (fit._report[: report.FIELDS], fit._part("values"), fit._part("errors"), *fit._joint[3:])
        for fit in fits
    )
    fields, values, errors, roots, freedom = map(np.array, zip(*parts, strict=True))
    table = GroupTable(fields, values, errors, roots, freedom, first._joint.common, first._limits)
    facts = {f"_{name}": state[name] for name in _FACTS} | {"warnings": document["warnings"]}
    facts = {name: tuple(v) if isinstance(v, list) else v for name, v in facts.items()}
    facts |= {name: getattr(first, name) for name in ("_names", "_is_absolute", "_is_counts")}
    groups = tuple(tuple(g) if isinstance(g, list) else g for g in document["groups"])
    if len(groups) != len(fits):
        raise ValueError("groups does not match fits")
    return joint_fit(
        first._family,
        document["shared"],
        first._method,
        table,
        math.nan if document["r2"] is None else document["r2"],
        groups=groups,
        _rows=document["n"] + document["n_skipped"],
        _build=functools.partial(operator.getitem, fits),
        _details={"ties": first._details["ties"]} if "ties" in first._details else {},
        **facts,
    )
