"""K-means with limits on the cluster sizes (Bradley et al. 2000)."""
