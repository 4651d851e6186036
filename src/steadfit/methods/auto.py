"""`auto`: least squares when the data show no outliers, and else the fit that they call for."""

import math

from steadfit.data.blocks import Points
from steadfit.jit import Vec, kernel, stack, vector
from steadfit.methods.engine.job import OK, Job
from steadfit.methods.engine.losses import SQUARES, TRIMMED
from steadfit.methods.engine.noise import clean_threshold, known_noise, rounding_limit, widest_clean
from steadfit.methods.engine.passes import summarise
from steadfit.methods.engine.setup import is_everything
from steadfit.methods.engine.tally import INLIER_SQUARES, PEAK, USED
from steadfit.methods.least_squares import finish, first_sample, least_squares
from steadfit.methods.search.graded_noise import allow_for_graded_noise
from steadfit.methods.search.region import confine
from steadfit.methods.search.rival import look_for_rival
from steadfit.methods.search.stated_noise import hold_to_stated_noise
from steadfit.methods.search.structure import find_structure
from steadfit.numerics.vectors import copy

NOISE_DOUBT = 1.1  # the whole's noise may exceed the sample's by this, four standard errors


@kernel
def auto(job: Job, params: Vec) -> int:
    """Decide on the sample; a sample with no outliers is checked against every row."""
    loss, sample = job.loss, stack(Points)
    first_sample(job, sample)
    job.doubts_independence = not job.model.is_curve
    if sample.coords.cols <= job.model.dof - job.constraints.freedom_taken + 1:
        return least_squares(job, params)  # with one point to spare, any could be the odd one
    status = find_structure(job, params)
    if status != OK:
        return least_squares(job, params)
    if is_everything(job, sample) and not job.has_fault:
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
        noise = min(math.sqrt(job.summary[INLIER_SQUARES] / job.summary[USED]), NOISE_DOUBT * noise)
        peak = job.summary[PEAK]
        if peak <= clean_threshold(job, noise) or peak <= rounding_limit(job, noise):
            return OK
    copy(params, robust)
    loss.kind, job.summary = TRIMMED, job.summary[:0]
    loss.tuning = loss.threshold = widest_clean(job, noise)
    return finish(job, params)
