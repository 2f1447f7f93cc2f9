"""The time grids that are read."""

from decode_ray.config.physics import YEAR_S
from decode_ray.errors import UserError
from decode_ray.tabular.table import check_rows

MAX_DURATION_S = 12 * YEAR_S  # beyond the extended mission
MIN_STEP_S = 0.01  # no LISA product is this fine, whereas 15 s in hours, days or years is finer


def check_sampling(step_s: float, size: int, cadence_s: float) -> None:
    """Refuse a time grid that cannot be brought to `cadence_s`."""
    if not step_s >= MIN_STEP_S:
        raise UserError(f"the times are evidently not in seconds: they step by {step_s:.3g}")
    if step_s > cadence_s * (1 + 1e-6):
        hint = "; are the times in seconds?" if step_s >= 250 else ""  # 0.25 s, in milliseconds
        raise UserError(f"too coarse: one sample every {step_s:.8g} s, and {cadence_s:g} s or finer is needed{hint}")
    if size * step_s > MAX_DURATION_S:
        raise UserError(f"too long: {size * step_s / YEAR_S:.4g} years, and the limit is {MAX_DURATION_S / YEAR_S:g}")
    check_rows(size)
