"""Data with known answers, which the tests and the benchmarks both draw on."""
