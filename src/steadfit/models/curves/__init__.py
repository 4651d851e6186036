"""The curves: y as a function of x."""
