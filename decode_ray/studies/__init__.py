"""Commands that chain others: the demo, the benchmark and the paper's study."""
