"""`auto`: a few hypotheses on the noise and the outliers, compared by one likelihood.

docs/mathematics.md states it in formulas. In the order in which they run:

- `method` takes the sample, and `selection` starts from least squares and a robust fit (`starts`).
- `gaps`, `batches`, `ties` and `censoring` split off gross outliers and repeated readings.
- `comparison` tries the quick tests (`diagnostics`), then `majority` and `minority` hypotheses.
- `likelihood` fits and scores one `hypothesis`, with a variance function from `variance`.
- `lack_of_fit` keeps the rows that a somewhat wrong model misses.
- `adoption` and `weighting` turn the `choice` into a loss for all the rows.
"""
