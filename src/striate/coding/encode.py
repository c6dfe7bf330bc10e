"""Convolutional sparse coding of one signal."""

import warnings

from numpy.typing import ArrayLike

from striate.coding.driver import encode_prepared, pose_parts
from striate.coding.prepare import Prepared, prepare
from striate.coding.settings import Settings
from striate.coding.streaming.encode import can_stream, encode_streamed
from striate.coding.streaming.stretches import read_whole
from striate.coding.targets import largest_penalty, penalty_guess
from striate.errors import ConvergenceWarning, EmptyCodeWarning
from striate.model.code import Code
from striate.model.dictionary import Dictionary, DictionaryLike, as_dictionary
from striate.operators.blur import Blur
from striate.recordings.read import is_recording, read_recording
from striate.runtime.defaults import MAX_ITER, TOL
from striate.runtime.threads import count_cores
from striate.solvers.background_fit import with_exact_background
from striate.solvers.loop import Callback


def encode(
    signal: ArrayLike,
    dictionary: DictionaryLike,
    *,
    penalty: float | None = None,
    target_error: float | None = None,
    target_nonzeros: int | None = None,
    scale: float | None = None,
    tol: float = TOL,
    boundary: str = "zero",
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    nonnegative: bool = False,
    ridge: float = 0.0,
    groups: ArrayLike | str | None = None,
    channel_axis: int | None = None,
    sample_weights: ArrayLike | None = None,
    huber: float | None = None,
    operator: Blur | None = None,
    background: float | None = None,
    start: Code | ArrayLike | None = None,
    solver: str = "auto",
    max_iter: int = MAX_ITER,
    device: str | None = None,
    threads: int | None = None,
    callback: Callback | None = None,
) -> Code:
    """Minimise `|mask (s - sum_k atom_k * map_k)|^2 / 2 + penalty * sum(weights * |map|)`.

    `s` is the signal after the dictionary's own preprocessing. A coefficient puts the atom's
    element `size // 2` on its own position. With every option, and `D x` for the sum of the atoms'
    convolutions, the objective is

        sum w h(s - A (D x + b)) + penalty sum weights |x_group|
            + ridge |x|^2 / 2 + background |grad b|^2 / 2

    Args:
        signal: Has exactly the axes of one atom, and any `channel_axis`. `uint8` and `uint16` are
            divided by 255 and 65535; all other types are plain numbers. It may be a `Recording` or
            an MNE `Raw`. A long 1-D signal is read and coded a window at a time, whatever its
            length, if its problem is the first one above.
        dictionary: A `Dictionary`, a preset's name or a file.
        penalty: Absolute. The code is zero from `max_penalty` upward. By default it is the
            dictionary's, times the signal's scale if that penalty is relative.
        target_error: In place of a penalty: the root mean square of the error over the known
            samples, such as the noise's standard deviation. It is that of `sqrt(2 w h)`, and is
            met from below, within 1%. `code.penalty` reports the penalty that does so.
        target_nonzeros: In place of a penalty: the most non-zeros. The code has within 2% of them.
        scale: In the signal's stored values, such as 4095 for a 12-bit image. It matters only to
            a relative penalty. By default it is found from the signal; `code.scale` reports it.
        tol: The bound on `code.gap`, which bounds the objective's relative excess over the optimum.
        boundary: "zero" cuts atoms off at the edges, and "periodic" wraps them around.
        mask: True where the signal is known; of its shape, with or without the channels.
        weights: Positive: a number, `(K,)`, or `(K, *shape)` in which any axis may be 1.
        nonnegative: Forbid negative coefficients.
        ridge: Makes it the elastic net, which shares a feature among alike atoms.
        groups: Coefficients that are zero or not together, and are charged by their Euclidean
            norm. `(K,)` labels join the atoms of one label at one position; "pairs" joins each even
            atom to the next, as `log_gabor` orders its phases; "channels" joins an atom's
            coefficients along `channel_axis`. `weights` must be equal within a group.
        channel_axis: The signal's axis of channels, if the atoms lack it. Each channel then has
            coefficients of its own, and the maps are `(K, *signal.shape)`.
        sample_weights: `w`, such as 1 / variance: zero or more, in the shape of `mask` or with axes
            of length 1. They are plain numbers, and `mask` zeroes them.
        huber: For impulses and artefacts: `h(e)` is `e^2 / 2` up to this error, and
            `huber |e| - huber^2 / 2` beyond. A high-pass then resists outliers too.
        operator: `A`, a `Blur`. The code then describes the scene. A dictionary's high-pass becomes
            a background, whose weight falls with any penalty below the dictionary's.
        background: Solve for a smooth background `b` too, in place of any preprocessing. A larger
            weight makes it smoother, over about `sqrt(background)` samples; True stands for 5.
        start: A code, or dense maps `(K, *shape)`, to start from. One that would not help is
            ignored, as is any under a target.
        solver: "working-set", the paper's "admm", or "auto": the first, unless long atoms make the
            second cheaper.
        max_iter: The budget of steps.
        device: A torch device, such as "cuda", on which to run ADMM. It needs the [torch] extra.
        threads: By default, every core. The result does not depend on it.
        callback: Called with the iterations and the gap so far.

    Returns:
        The best code that the solver saw, with its figures and its certificate.

    Warns:
        ConvergenceWarning: If the budget runs out. It gives the gap that was reached.
        EmptyCodeWarning: If the signal is not blank, but the penalty leaves no coefficient.
    """
    settings = Settings(
        penalty=penalty,
        target_error=target_error,
        target_nonzeros=target_nonzeros,
        tol=tol,
        boundary=boundary,
        weights=weights,
        nonnegative=nonnegative,
        ridge=ridge,
        groups=groups,
        channel_axis=channel_axis,
        huber=huber,
        operator=operator,
        background=background,
        solver=solver,
        max_iter=max_iter,
        device=device,
    )
    dictionary, threads = as_dictionary(dictionary), count_cores(threads)
    if is_recording(signal):
        signal = read_recording(signal)
    if start is None and sample_weights is None and can_stream(signal, dictionary, settings):
        code = encode_streamed(signal, dictionary, settings, mask, scale, threads, callback)
        return warn_if_doubtful(code)
    prepared = prepare_whole(signal, dictionary, mask, scale, settings, sample_weights)
    (code,) = encode_prepared([prepared], settings, threads, start, callback)
    return warn_if_doubtful(code)


def max_penalty(
    signal: ArrayLike,
    dictionary: DictionaryLike,
    *,
    boundary: str = "zero",
    mask: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    nonnegative: bool = False,
    ridge: float = 0.0,
    groups: ArrayLike | str | None = None,
    channel_axis: int | None = None,
    sample_weights: ArrayLike | None = None,
    huber: float | None = None,
    operator: Blur | None = None,
    background: float | None = None,
    threads: int | None = None,
) -> float:
    """The smallest penalty at which `encode`, with the same arguments, gives the zero code.

    Args:
        signal: As in `encode`.
        dictionary: A `Dictionary`, a preset's name or a file.
        boundary, mask, weights, nonnegative, groups, channel_axis: As in `encode`.
        sample_weights, huber, operator, background: As in `encode`.
        ridge: It makes no difference.
        threads: By default, every core.

    Returns:
        An absolute penalty, or 0 if no coefficient could lower the error.
    """
    settings = Settings(
        tol=1e-15,
        boundary=boundary,
        weights=weights,
        nonnegative=nonnegative,
        ridge=ridge,
        groups=groups,
        channel_axis=channel_axis,
        huber=huber,
        operator=operator,
        background=background,
    )
    prepared = prepare_whole(
        signal, as_dictionary(dictionary), mask, None, settings, sample_weights
    )
    parts = pose_parts(prepared, settings, penalty_guess(prepared))
    exact = [part._replace(problem=with_exact_background(part.problem)) for part in parts]
    return largest_penalty(exact, count_cores(threads))


def prepare_whole(
    signal: ArrayLike,
    dictionary: Dictionary,
    mask: ArrayLike | None,
    scale: float | None,
    settings: Settings,
    sample_weights: ArrayLike | None,
) -> Prepared:
    """`prepare`, for an array or for a recording, whose gaps join the mask."""
    if is_recording(signal):
        signal, mask, settings = read_whole(read_recording(signal), dictionary, mask, settings)
    return prepare(signal, dictionary, mask, scale, settings, sample_weights)


def warn_if_doubtful(code: Code) -> Code:
    """Warn the caller's caller of what `describe_doubt` finds, and hand the code on."""
    if doubt := describe_doubt(code):
        category = EmptyCodeWarning if code.converged else ConvergenceWarning
        warnings.warn(doubt, category, stacklevel=3)
    return code


def describe_doubt(code: Code) -> str:
    """What a user must be told of an unfinished or empty code; "" for a sound one."""
    iterations, tol = code.certificate.iterations, code.certificate.tol
    if not code.converged:
        shortfall = "above" if code.gap > tol else "much of all there is to gain, so short of"
        return (
            f"stopped after {iterations} iterations at a gap of {code.gap:.3g}, "
            f"{shortfall} tol={tol:g}; raise max_iter, tol or the penalty"
        )
    if code.nnz == 0 and code.misfit.energy > 0:
        return (
            f"the code is empty: nothing in the signal exceeds the penalty of {code.penalty:.3g}; "
            "lower the penalty, or check the signal's scale"
        )
    return ""


def load_kernels() -> None:
    """Code a tiny signal, so that a new worker process has its kernels before it is given work."""
    encode([1.0, 2.0], Dictionary([[1.0]]), penalty=0.1, threads=1)
