"""95% confidence intervals."""

import math

Z_95 = 1.96  # standard errors in half of one


def wilson_interval(share: float, rows: float, z: float = Z_95) -> tuple[float, float]:
    """For a share of that many rows. Unlike the normal approximation, it has a width at 0 and at 1."""
    padded = rows + z**2
    centre = (share * rows + z**2 / 2) / padded
    half = z * math.sqrt(share * (1 - share) * rows + z**2 / 4) / padded
    return max(centre - half, 0.0), min(centre + half, 1.0)
