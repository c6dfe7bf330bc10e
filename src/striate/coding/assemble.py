"""From a solver's solution to a `Code` in the user's units."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from striate.coding.pose import Posed
from striate.coding.prepare import Prepared, known_samples
from striate.coding.settings import Settings
from striate.model.code import Code, restored_gain, undo_preprocessing
from striate.model.geometry import Forward, Geometry
from striate.model.misfit import Misfit
from striate.objective.background import Roughness
from striate.objective.data_term import SquaredError
from striate.objective.stopping import Bounds, Certificate
from striate.runtime.threads import Team
from striate.solvers.loop import Solution
from striate.validation import divisor


def assemble(
    prepared: Prepared,
    parts: Sequence[Posed],
    solutions: Sequence[Solution],
    settings: Settings,
    threads: int,
) -> Code:
    """The code, with its figures measured afresh on the user's own signal and atoms.

    The parts of a signal are independent, so their bounds add up.
    """
    geometry, problem = prepared.geometry, parts[0].problem
    pairs = list(zip(parts, solutions, strict=True))
    index, values, weights = _nonzeros(pairs, geometry)
    values = values.astype(prepared.detail.dtype)
    background, roughness = None, 0.0
    if prepared.background:
        maps = [part.scene_unit * np.asarray(each.code.background) for part, each in pairs]
        background = np.concatenate(maps).astype(values.dtype)
        charge = Roughness(prepared.background, problem.shape, problem.periodic)
        roughness = charge.value(background)
    with Team(threads) as team:
        dtype = np.result_type(values, problem.dtype)
        forward = Forward(geometry, index, dtype, problem.periodic, team)
        residual, misfit, restored_misfit = _measure(prepared, forward, values, background)

    last = max(solutions, key=lambda each: (each.stop_reason != "converged", each.iterations))
    labels = settings.group_labels(len(prepared.dictionary))
    keeps_residual = settings.huber or prepared.sample_weights is not None
    code = Code(
        index=index,
        values=values,
        dictionary=prepared.dictionary,
        signal_shape=prepared.source.shape,
        source_dtype=prepared.source.dtype.name,
        divisor=divisor(prepared.source.dtype),
        scale=prepared.scale,
        penalty=parts[0].penalty,
        weights=weights,
        nonnegative=settings.nonnegative,
        boundary=settings.boundary,
        mask=prepared.mask,
        ridge=settings.ridge,
        groups="channels" if settings.joins_channels else labels,
        channel_axis=geometry.channel_axis,
        huber=settings.huber,
        sample_weights=prepared.sample_weights,
        operator=settings.operator,
        background=prepared.background,
        certificate=Certificate(
            dual=sum(solution.bounds.dual * part.objective_unit for part, solution in pairs),
            tol=settings.tol,
            solver=last.solver,
            iterations=last.iterations,
            stop_reason=last.stop_reason,
        ),
        lowpass=prepared.lowpass,
        contrast=prepared.contrast,
        misfit=misfit,
        restored_misfit=restored_misfit,
        residual=residual if keeps_residual else None,
        background_map=background,
        roughness=roughness,
    )
    # Solvers aim a little under `tol`, so one whose budget ran out may still have reached it.
    # A search that ran out has missed its target, whatever its gap.
    is_unfinished = last.stop_reason != "converged" and not settings.has_target
    if is_unfinished and _meets_stopping_rule(code, pairs):
        return replace(code, certificate=replace(code.certificate, stop_reason="converged"))
    return code


def _nonzeros(
    pairs: Sequence[tuple[Posed, Solution]], geometry: Geometry
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Their increasing flat indices into the user's maps, their values and any weights."""
    columns = []
    for part, solution in pairs:
        index = solution.code.indices
        for row in np.atleast_2d(solution.code.values * part.coefficient_units(index)):
            columns.append((index, row, part.weights_at(index)))
    if len(columns) == 1:
        return columns[0]
    indices, rows, weights = zip(*columns, strict=True)
    index = np.concatenate(list(map(geometry.join_index, range(len(indices)), indices)))
    values = np.concatenate(rows)
    order = np.argsort(index)
    order = order[values[order] != 0]
    return index[order], values[order], None if weights[0] is None else np.hstack(weights)[order]


def _meets_stopping_rule(code: Code, pairs: Sequence[tuple[Posed, Solution]]) -> bool:
    rules = [part.problem.stopping_rule(code.certificate.tol) for part, _ in pairs]
    units = [part.objective_unit for part, _ in pairs]
    empty = sum(rule.empty_objective * unit for rule, unit in zip(rules, units, strict=True))
    unproven_zero = any(solution.bounds.unproven_zero for _, solution in pairs)
    measured = Bounds(code.objective, code.certificate.dual, unproven_zero)
    return rules[0]._replace(empty_objective=empty).is_met(measured)


def _measure(
    prepared: Prepared, forward: Forward, values: np.ndarray, background: np.ndarray | None
) -> tuple[np.ndarray, Misfit, Misfit | None]:
    """The preprocessed signal's residual and misfit, and after any preprocessing the input's."""
    mask = prepared.mask

    def misfit(signal: np.ndarray, error: np.ndarray, gain: np.ndarray | None) -> Misfit:
        peak = float(signal.max(where=True if mask is None else mask, initial=0))
        return Misfit.of(error, gain, peak, forward)

    coded = forward.synthesise(values)
    scene = coded if background is None else coded + background
    residual = SquaredError(prepared.detail, mask).residual(forward.observe(scene))
    of_detail = misfit(prepared.detail, residual, None)
    if prepared.lowpass is None:
        return residual, of_detail, None
    whole = known_samples(prepared.source, prepared.geometry.axes, mask)
    error = SquaredError(whole, mask).residual(
        undo_preprocessing(coded, prepared.lowpass, prepared.contrast)
    )
    gain = restored_gain(prepared.contrast, mask, coded.dtype)
    return residual, of_detail, misfit(whole, error, gain)
