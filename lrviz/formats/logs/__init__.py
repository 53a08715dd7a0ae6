"""The logs of real runs: TensorBoard events, JSON records and tables."""
