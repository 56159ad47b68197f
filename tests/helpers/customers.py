"""A customer table with three segments, and columns that are profiled but not clustered."""

import numpy as np
import pandas as pd

SEGMENT_NAMES = ["Occasional", "Regular", "Key accounts"]
CLUSTERED_COLUMNS = ["visits", "basket", "recency"]


def make_customers(n_rows=200, seed=0):
    """The segments hold 60%, 30% and 10% of the rows, in that order."""
    rng = np.random.default_rng(seed)
    segments = np.repeat([0, 1, 2], np.array([6, 3, 1]) * n_rows // 10)
    centers = np.array([[10, 30, 80], [20, 45, 40], [30, 70, 20]])
    frame = pd.DataFrame(
        rng.normal(centers[segments], [1, 2, 3]).round(2), columns=CLUSTERED_COLUMNS
    )
    return frame.assign(
        customer_id=1000 + np.arange(n_rows),
        name=[f"shop {'abcdefghij'[i % 10]} {i // 10}" for i in range(n_rows)],
        email=[f"owner{i % 4}@example.com" for i in range(n_rows)],
        channel=np.where(rng.random(n_rows) < np.array([0.1, 0.5, 0.9])[segments], "web", "store"),
        revenue=(rng.uniform(50, 150, n_rows) * np.array([1, 3, 9])[segments]).round(2),
        age=rng.integers(20, 70, n_rows),
    )


def make_next_period():
    """Two customers leave, three become key accounts, and one regular customer is new."""
    frame = make_customers(seed=1)
    frame.loc[2:4, CLUSTERED_COLUMNS] = [30, 70, 20]
    return pd.concat([frame[2:], frame.loc[[150]].assign(customer_id=7)])[::-1]


def make_addresses(n_rows=300):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(n_rows, 2)) * 0.1 + 0.6 * (rng.random((n_rows, 1)) < 0.2) + [52, 13]
    return pd.DataFrame(points, columns=["lat", "lon"]).assign(visits=rng.integers(1, 9, n_rows))
