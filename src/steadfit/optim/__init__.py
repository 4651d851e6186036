"""The engine that every method runs on: passes, the optimiser, constraints and the report."""
