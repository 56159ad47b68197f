"""faiss's k-means interface, on this package's Lloyd loop and nearest-center search."""
