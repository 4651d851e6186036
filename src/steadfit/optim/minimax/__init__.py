"""Minimise the largest residual: the solver of minimum-zone and one-sided fits.

`exchange` keeps a small pool of the rows that matter, `descent` solves the problem on that pool by
sequential quadratic programming, and `polyhedron` solves each of its quadratic programs.
"""
