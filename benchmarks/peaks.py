"""Peaks: how often their count is right and their areas covered; and the speed of large models."""
