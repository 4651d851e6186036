"""Detection among points."""
