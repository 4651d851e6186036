"""The models, one file to a shape or a family of curves. They name no method."""
