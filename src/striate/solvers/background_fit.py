"""The best background for the zero code: where every solver starts, and what a code must beat."""

import math
from dataclasses import replace

import numpy as np

from striate.objective.problem import Problem
from striate.operators.kernels.dense import dot

_LINE_SEARCH_ROUNDS = 3  # under `huber`; otherwise the first is exact
_SAMPLE_AXES = (1, 2, 3)


def with_empty_background(problem: Problem, tol: float = 1e-4, max_steps: int = 30) -> Problem:
    """The problem with its `empty_background`, by preconditioned conjugate gradients.

    They end once a step gains less than `tol` of the objective.
    """
    data, roughness, dtype = problem.data, problem.roughness, problem.dtype
    if roughness is None:
        return problem
    flat = data.apply_mask(np.repeat(problem.flat_response, len(data.signal), axis=0))
    eigenvalues = roughness.spectrum.astype(dtype)

    def curvatures(residual: np.ndarray) -> np.ndarray:
        """Of the parabolas that touch each sample's charge from above."""
        if data.huber is None:
            return data.weighted(np.ones((), dtype))
        return data.weighted(data.huber / np.abs(residual).clip(min=data.huber))

    # Start from each channel's mean, which may be far larger than all that varies.
    seen = data.weighted(flat * flat).sum(_SAMPLE_AXES, np.float64, keepdims=True)
    total = data.weighted(flat * data.signal).sum(_SAMPLE_AXES, np.float64, keepdims=True)
    level = np.divide(total, seen, out=np.zeros_like(total), where=seen > 1e-9 * flat[0].size)
    background = np.broadcast_to(level, (len(flat), *problem.shape)).astype(dtype, order="C")
    residual = data.residual(level.astype(dtype) * flat)
    # The Laplacians `L background` and `L direction` follow by linearity, without a transform.
    zeros = np.zeros_like(background)
    background_laplacian, direction_laplacian = zeros, zeros
    direction, last_gradient, last_descent = zeros, zeros, math.inf
    for _ in range(max_steps):
        gradient = problem.back_project(data.dual_of(residual)) - background_laplacian
        stiffness = max(dot(curvatures(residual) * flat, flat) / background.size, 1e-9)
        scaled = roughness.filter(1 / (stiffness + eigenvalues))(gradient)
        descent = dot(scaled, gradient)
        objective = data.value(residual) + 0.5 * dot(background, background_laplacian)
        if not descent > tol * max(0, objective):
            break
        memory = max(0.0, (descent - dot(scaled, last_gradient)) / last_descent)
        direction, last_gradient, last_descent = scaled + memory * direction, gradient, descent
        change = data.apply_mask(problem.observe(direction).copy())
        direction_laplacian = gradient - stiffness * scaled + memory * direction_laplacian
        for _ in range(_LINE_SEARCH_ROUNDS if data.huber else 1):
            slope = dot(change, data.dual_of(residual)) - dot(direction, background_laplacian)
            curvature = dot(curvatures(residual) * change, change)
            curvature += dot(direction, direction_laplacian)
            length = slope / curvature if curvature > 0 else 0.0
            background += length * direction
            residual = residual - length * change
            background_laplacian = background_laplacian + length * direction_laplacian
    return replace(problem, empty_background=background)


def with_exact_background(problem: Problem) -> Problem:
    """`with_empty_background` to the precision of float64."""
    return with_empty_background(problem, tol=1e-20, max_steps=3000)
