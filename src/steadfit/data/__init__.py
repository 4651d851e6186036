"""The caller's data: checked, sampled, and loaded a block at a time."""
