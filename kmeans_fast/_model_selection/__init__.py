"""`sweep`: fits and scores a range of k, and selects one."""
