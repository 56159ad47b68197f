"""Storage of rows and weights: dense, sparse, streamed and Dask."""
