"""95% confidence intervals."""

import math

Z_95 = 1.96  # standard errors in half of one


def wilson_interval(share: float, rows: float) -> tuple[float, float]:
    """For a share of that many rows. Unlike the normal approximation, it has a width at 0 and at 1."""
    padded = rows + Z_95**2
    centre = (share * rows + Z_95**2 / 2) / padded
    half = Z_95 * math.sqrt(share * (1 - share) * rows + Z_95**2 / 4) / padded
    return max(centre - half, 0.0), min(centre + half, 1.0)
