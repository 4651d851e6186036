"""The Hough transform for the lines of an image that has only two values."""
