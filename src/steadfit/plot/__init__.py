"""Pictures of results. Matplotlib is imported only when one is drawn."""

from steadfit.plot.fits import draw_fit, draw_fits, plot_fit, plot_form

__all__ = ["draw_fit", "draw_fits", "plot_fit", "plot_form"]
