"""`auto`: least squares when the data show no outliers, and else the fit that they call for."""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Vec, kernel, stack, vector
from steadfit.methods.least_squares import least_squares
from steadfit.numerics.vectors import copy
from steadfit.optim.finish import finish
from steadfit.optim.job import OK, Job
from steadfit.optim.losses import SQUARES, TRIMMED
from steadfit.optim.noise import clean_threshold, known_noise, rounding_limit, widest_clean
from steadfit.optim.passes import summarise
from steadfit.optim.setup import is_everything
from steadfit.optim.tally import INLIER_SQUARES, PEAK, USED
from steadfit.search.graded_noise import allow_for_graded_noise
from steadfit.search.initial import first_sample
from steadfit.search.region import confine
from steadfit.search.rival import look_for_rival
from steadfit.search.stated_noise import hold_to_stated_noise
from steadfit.search.structure import find_structure

NOISE_DOUBT = 1.1  # the whole's noise may exceed the sample's by this, four standard errors


@kernel
def auto(job: Job, params: Vec) -> int:
    """Decide on the sample; a sample with no outliers is checked against every row."""
    loss, sample = job.estimate.loss, stack(Points)
    first_sample(job, sample)
    job.estimate.doubts_independence = not job.problem.model.is_curve
    if sample.coords.cols <= job.problem.model.dof - job.problem.constraints.freedom_taken + 1:
        return least_squares(job, params)  # with one point to spare, any could be the odd one
    status = find_structure(job, params)
    if status != OK:
        return least_squares(job, params)
    if is_everything(job, sample) and not job.estimate.has_fault:
        if known_noise(job):
            hold_to_stated_noise(job, sample, params)
        else:
            allow_for_graded_noise(job, sample, params)
    if loss.kind != SQUARES:
        look_for_rival(job, params)
        confine(job, params)
        return finish(job, params)

    robust = vector(job.arena, params.size)
    copy(robust, params)
    status = least_squares(job, params)
    if is_everything(job, sample):
        return status
    noise = loss.noise
    if status == OK:
        summarise(job, params)
        noise = min(
            math.sqrt(job.estimate.summary[INLIER_SQUARES] / job.estimate.summary[USED]),
            NOISE_DOUBT * noise,
        )
        peak = job.estimate.summary[PEAK]
        if peak <= clean_threshold(job, noise) or peak <= rounding_limit(job, noise):
            return OK
    copy(params, robust)
    loss.kind, job.estimate.summary = TRIMMED, job.estimate.summary[:0]
    loss.tuning = loss.threshold = widest_clean(job, noise)
    return finish(job, params)
