"""What a method concluded about the data, as flags that add up to one field of the report."""

# The hypothesis that `auto` chose.
LONG_TAILS = 1  # the noise is skewed or has long tails
LACK_OF_FIT = 2  # the largest residuals are a smooth departure of the model, and were kept
CENSORED = 4  # rows that repeat one reading were left out of the fit
# What the errors allow for.
TWO_ANSWERS = 8  # another hypothesis was nearly as likely, and the errors cover its answer too
CURVATURE_BIAS = 16  # noise moves a curved shape outward, by an amount that they cover
WIDENED = TWO_ANSWERS | CURVATURE_BIAS
# Reasons for a warning.
MOSTLY_ASIDE = 32  # `auto` set most of a curve's rows aside
NOT_CONSTANT = 64  # `lsq` gave textbook errors, but the noise is uneven
NOT_INDEPENDENT = 128  # the same, but neighbouring residuals are correlated
SIGMA_TOO_SMALL = 256  # the scatter contradicts the stated sigma
SIGMA_TOO_LARGE = 512
UNSETTLED = 1024  # a quite different shape is nearly as likely
WARNINGS = (
    MOSTLY_ASIDE | NOT_CONSTANT | NOT_INDEPENDENT | SIGMA_TOO_SMALL | SIGMA_TOO_LARGE | UNSETTLED
)
