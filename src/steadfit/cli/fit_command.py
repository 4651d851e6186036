"""`steadfit fit`."""

from typing import Any

import numpy as np

from steadfit.api.fit import fit
from steadfit.cli import flags
from steadfit.cli.answers import answers, check_asking
from steadfit.cli.batch import Batch, Case, expand
from steadfit.cli.fit_presenter import FitPresenter
from steadfit.cli.models import chosen_model
from steadfit.cli.output import Output
from steadfit.cli.parsing import chosen_method, fit_options, with_covariance
from steadfit.errors import InputError
from steadfit.inputs.selection import shape_dims
from steadfit.problem.specification import Specification


def run(
    name: str,
    files: list[str],
    choosing: flags.Choosing,
    joining: flags.Joining,
    writing: flags.Writing,
    asking: flags.Asking,
    methods: flags.Methods,
    steering: flags.Steering,
    curves: flags.Curves,
    reading: flags.Reading,
) -> int:
    """Fit each file or group, and return the exit status."""
    model, method = chosen_model(name, steering, curves, writing), chosen_method(methods)
    check_asking(asking, shape_dims(model) is None)
    options = fit_options(steering, curves, shape_dims(model) or 3)
    may_stream = writing.out is joining.shared is curves.covariance is None  # type: ignore[comparison-overlap]
    batch = Batch(model, expand(files), reading, choosing, options, may_stream)
    protected = [steering.outline, curves.covariance]
    if joining.shared:
        from steadfit.cli.joint_command import JointPresenter, run_jointly

        if curves.covariance or asking.interval == "bootstrap":
            raise InputError("--shared cannot be combined with --covariance or the bootstrap.")
        shared = [name.strip() for text in joining.shared for name in text.split(",")]
        spec = Specification(model, method, steering.seed, {})
        output = Output(
            writing, batch.files[:1], JointPresenter(curves.log), batch.files + protected
        )
        return run_jointly(spec, batch, shared, asking, steering.threads, output)
    output = Output(writing, batch.files, FitPresenter(curves.log), protected)

    def solve(case: Case) -> None:
        chosen = case.selection
        assert chosen is not None
        settings: dict[str, Any] = (
            case.streamed or {"x": chosen.x, "y": chosen.y} | with_covariance(chosen, curves)
        ) | {
            "seed": steering.seed,
            "threads": steering.threads,
        }
        found = fit(chosen.model or model, method=method, **settings)
        if chosen.y is None and chosen.table is not None and 0 < found.n_inliers < found.n:
            # The summary can otherwise tell this only from a sample.
            spread = np.ptp(found.residuals(chosen.x)[found.inliers])
            found = found._with(_inlier_form_error=float(spread))
        found = chosen.annotate(found)
        if asking.interval:
            found = found._with(_usual_interval=asking.interval)
            found.interval()  # so that a failure is this case's
        case.answers, doubts = answers(found, asking)
        case.result = found._with(warnings=(*found.warnings, *doubts)) if doubts else found

    status = batch.run(solve, output.take)
    output.finish()
    return status
