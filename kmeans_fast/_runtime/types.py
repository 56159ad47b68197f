"""Type aliases."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Labels = NDArray[np.int32]
type Data = Any  # an array, a sparse matrix, a data frame or nested lists
type Rng = np.random.RandomState | np.random.Generator
type Seed = int | Rng | None
