"""A small preconditioned L-BFGS. Importing scipy's takes longer than a short replay does."""

from collections.abc import Callable

import numpy as np

from streamcot.events.batch import Array

MEMORY = 5
TOLERANCE = 1e-2  # a relative gain below this changes no prediction that matters


def minimise(
    objective: Callable[[Array], tuple[float, Array]], start: Array, precondition: Callable[[Array], Array], steps: int
) -> Array:
    point, (value, gradient) = start, objective(start)
    pairs: list[tuple[Array, Array, float]] = []  # the change of point and of gradient, and their product
    for _ in range(steps):
        direction = _direction(gradient, pairs, precondition)
        slope = float(np.vdot(direction, gradient))
        for length in 0.3 ** np.arange(6, dtype=np.float32):
            new_value, new_gradient = objective(new_point := point - length * direction)
            if new_value <= value - 1e-4 * length * slope:
                break
        else:
            break
        step, change = new_point - point, new_gradient - gradient
        if (curvature := float(np.vdot(step, change))) > 1e-10:
            pairs = [*pairs[1 - MEMORY :], (step, change, curvature)]
        gained, point, value, gradient = value - new_value, new_point, new_value, new_gradient
        if gained < TOLERANCE * abs(value):
            break
    return point


def _direction(
    gradient: Array, pairs: list[tuple[Array, Array, float]], precondition: Callable[[Array], Array]
) -> Array:
    shares = []
    for step, change, curvature in reversed(pairs):
        shares.append(share := float(np.vdot(step, gradient)) / curvature)
        gradient = gradient - share * change
    direction = precondition(gradient)
    if pairs:
        _, change, curvature = pairs[-1]
        direction *= curvature / float(np.vdot(change, precondition(change)))
    for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
        direction += (share - float(np.vdot(change, direction)) / curvature) * step
    return direction
