"""Formulas and traced functions: from text or Python to a short program for one kernel."""
