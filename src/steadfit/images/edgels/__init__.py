"""Edge detection: the gradient, its sub-pixel maxima, and their chains."""
