"""Many small problems at once: `fit_many`."""
