"""Two small models that show what the package is for."""

from . import plant, promotions


def run() -> bool:
    """Build, solve, check and print both. Returns whether both answers passed their checks."""
    is_proved = promotions.run()
    print()
    return plant.run() and is_proved
