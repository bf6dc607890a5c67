"""One random stream for each part, so that changing one part leaves the others as they were."""

import zlib

import numpy as np


def stream(seed: int, part: str) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(part.encode())])
