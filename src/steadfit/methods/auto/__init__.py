"""`auto`: a few hypotheses on the noise and the outliers, compared by one likelihood.

`selection` runs the comparison, and docs/mathematics.md states it in formulas.
"""
