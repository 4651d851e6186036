"""General numerical kernels, which know nothing of fitting."""
