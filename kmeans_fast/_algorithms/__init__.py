"""The algorithms, as functions from a dataset, a metric and a configuration to a result."""
