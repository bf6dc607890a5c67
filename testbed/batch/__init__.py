"""Work made of many pieces: suites of runs, and benchmarks on recorded footage."""
