"""The pipeline from a table to profiled clusters, and the model that it fits.

`pipeline.run_study` is the entry point. Every stage reads a `TableSource`, in which a table in
memory is a single batch.
"""
