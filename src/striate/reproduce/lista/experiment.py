"""Fit and score every method on every problem, as records."""

from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np

from striate import lista
from striate.lista.active import Strategy
from striate.lista.estimator import ProbabilisticRegressor, SparseRegressor
from striate.plotting.document import require_room_for_report
from striate.reproduce.lista import methods
from striate.reproduce.lista.propagation import single_steps, whole_network
from striate.reproduce.lista.protocol import (
    DEEP,
    DIGIT_OBSERVATIONS,
    FULL,
    OBSERVATIONS,
    SHALLOW,
    Protocol,
)
from striate.reproduce.lista.splits import (
    LARGE_OBSERVATIONS,
    Digits,
    Split,
    digit_split,
    large_split,
    load_digits,
    synthetic_split,
)
from striate.runtime.progress import Progress
from striate.storage.atomic import PathLike
from striate.storage.fingerprint import fingerprint
from striate.storage.records import Records, Row, Stage, run_stages

_LARGE_DEPTH = 16
_ACTIVE_OBSERVATIONS = 100
_QUERIES_PER_TEST = 2  # a test costs as much as an epoch
_COVERAGE_LEVELS = tuple(tenths / 10 for tenths in range(1, 10))
_SHOWN_SAMPLES = 3


class Trial(NamedTuple):
    """One method on one problem."""

    method: str
    seed: int
    k: int  # observations
    depth: int


def reproduce(
    data: PathLike,
    output: PathLike,
    protocol: Protocol = FULL,
    *,
    download: bool = False,
    progress: Progress | None = None,
) -> Records:
    """Run, or resume, every experiment into `output`. `data` is the folder of the MNIST files."""
    require_room_for_report(output)
    digits = load_digits(data, download)
    # A stage's name holds its seed, so a run with more seeds reuses the stages of one with fewer.
    settings = {name: value for name, value in asdict(protocol).items() if "seeds" not in name}
    return run_stages(output, "lista", settings, stages(protocol, digits), progress)


def stages(protocol: Protocol, digits: Digits) -> list[Stage]:
    """One stage for each fit, so that an interruption costs little."""
    digit_settings = {"digits": fingerprint(digits)}
    found = [
        Stage("steps", "all", partial(single_steps, protocol.monte_carlo_draws)),
        Stage("network", "all", whole_network),
    ]
    for seed in protocol.seeds:
        found += _synthetic_stages(protocol, seed)
        found += _digit_stages(protocol, seed, digits, digit_settings)
        found += _large_stages(protocol, seed)
    for seed in protocol.few_seeds:
        found += _sweep_stages(protocol, seed)
    for seed in protocol.active_seeds:
        compute = partial(_learn_actively, protocol, seed, digits)
        found.append(Stage("active", f"seed{seed}", compute, digit_settings))
    return found


def build(trial: Trial, design: np.ndarray, **training: Any) -> SparseRegressor:
    """The estimator behind a method's name. `training` sets its epochs or steps."""
    network: dict[str, Any] = {"depth": trial.depth, "random_state": trial.seed}
    estimators = {
        methods.POSTERIOR: lista.PosteriorLista(design, **network),
        methods.PUBLISHED: lista.BayesianLista(design, settings="published", **network),
        methods.CALIBRATED: lista.BayesianLista(design, **network),
        methods.LISTA: lista.Lista(design, **network),
        methods.ISTA: lista.Ista(design, trial.depth),
        methods.FISTA: lista.Fista(design, trial.depth),
        methods.LASSO: lista.Fista(design, depth=None),
        methods.LINEAR: lista.LinearEstimator(design),
    }
    return estimators[trial.method].set_params(**training)


def _synthetic_stages(protocol: Protocol, seed: int) -> Iterator[Stage]:
    for method in methods.METHODS:
        if method != methods.PUBLISHED or seed in protocol.published_seeds:
            for depth in (SHALLOW, DEEP):
                trial = Trial(method, seed, OBSERVATIONS, depth)
                yield _synthetic_stage("synthetic", protocol, trial, protocol.published_epochs)


def _sweep_stages(protocol: Protocol, seed: int) -> Iterator[Stage]:
    sizes = {(OBSERVATIONS, depth) for depth in protocol.depths}
    sizes |= {(k, SHALLOW) for k in protocol.observation_counts}
    for k, depth in sorted(sizes):
        for method in methods.METHODS:
            trial = Trial(method, seed, k, depth)
            yield _synthetic_stage("sweeps", protocol, trial, protocol.sweep_epochs)


def _synthetic_stage(table: str, protocol: Protocol, trial: Trial, published_epochs: int) -> Stage:
    split = partial(synthetic_split, protocol, trial.seed, trial.k)
    training = {"epochs": published_epochs} if trial.method == methods.PUBLISHED else {}
    return Stage(table, _file_stem(trial), partial(_score, trial, split, training))


def _digit_stages(protocol: Protocol, seed: int, digits: Digits, settings: Row) -> Iterator[Stage]:
    steps, epochs = {"steps": protocol.digit_steps}, {"epochs": protocol.digit_epochs}
    training: dict[str, dict[str, int]] = {methods.POSTERIOR: steps}
    training |= {method: {} for method in methods.BASELINES}
    if seed in protocol.few_seeds:
        training |= {methods.PUBLISHED: epochs, methods.CALIBRATED: epochs, methods.LISTA: steps}
    shown = digits.shown / 255 if seed == protocol.seeds[0] else None
    for k in DIGIT_OBSERVATIONS:
        split = partial(digit_split, digits, seed, k, protocol.training_digits, protocol.test_pairs)
        for method in training:
            trial = Trial(method, seed, k, DEEP)
            compute = partial(_score, trial, split, training[method], shown)
            yield Stage("mnist", _file_stem(trial), compute, settings)


def _large_stages(protocol: Protocol, seed: int) -> Iterator[Stage]:
    training = {methods.POSTERIOR: {"steps": protocol.large_steps}}
    split = partial(large_split, protocol, seed)
    for method in (methods.POSTERIOR, *methods.BASELINES):
        trial = Trial(method, seed, LARGE_OBSERVATIONS, _LARGE_DEPTH)
        compute = partial(_score, trial, split, training.get(method, {}))
        yield Stage("large", _file_stem(trial), compute)


def _file_stem(trial: Trial) -> str:
    method = methods.METHODS.index(trial.method)
    return f"seed{trial.seed}-k{trial.k}-depth{trial.depth}-method{method}"


def _score(
    trial: Trial,
    make_split: Callable[[], Split],
    training: dict[str, int],
    shown: np.ndarray | None = None,
) -> list[Row]:
    """`shown` is a digit whose posterior is recorded for a picture."""
    split = make_split()
    model = build(trial, split.design, **training).fit(*split.training)
    observations, truth = split.test
    row: Row = trial._asdict()
    if isinstance(model, ProbabilisticRegressor):
        belief = model.predict_distribution(observations)
        estimate, support = belief.mean, belief.support
        row |= _calibration_scores(truth, belief)
        if shown is not None:
            digit = model.predict_distribution(shown[None] @ split.design.T)[0]
            samples = digit.sample(_SHOWN_SAMPLES, trial.seed)
            row["digit"] = np.round([shown, digit.mean, digit.spike, *samples], 3)
    else:
        estimate = support = model.predict(observations)
    row["relative_error"] = lista.relative_error(truth, estimate)
    row["nmse_db"] = lista.nmse_db(truth, estimate)
    row["f_measure"] = lista.f_measure(truth, support)
    return [row]


def _calibration_scores(truth: np.ndarray, belief: lista.SpikeAndSlab) -> Row:
    curve = [(level, lista.slab_coverage(truth, belief, level)) for level in _COVERAGE_LEVELS]
    return {
        **lista.reliability(truth, belief)._asdict(),
        "calibration_error": lista.calibration_error(truth, belief),
        "slab_coverage": lista.slab_coverage(truth, belief),
        "coverage_curve": curve,
    }


def _learn_actively(protocol: Protocol, seed: int, digits: Digits) -> Iterator[Row]:
    first = protocol.active_start
    trial = Trial(methods.PUBLISHED, seed, _ACTIVE_OBSERVATIONS, DEEP)
    split = digit_split(digits, seed, trial.k, first + protocol.active_pool, protocol.test_pairs)
    labelled, pool = split.training.take(np.s_[:first]), split.training.take(np.s_[first:])

    def error(model: SparseRegressor) -> float:
        return lista.relative_error(split.test.coefficients, model.predict(split.test.observations))

    start = build(trial, split.design, epochs=protocol.digit_epochs).fit(*labelled)
    first_error = error(start)
    for strategy in get_args(Strategy):
        row = {"seed": seed, "strategy": strategy}
        yield row | {"queries": 0, "relative_error": first_error}
        steps = lista.active_learning(
            start,
            labelled.observations,
            labelled.coefficients,
            pool.observations,
            label=pool.coefficients.__getitem__,
            queries=protocol.active_queries,
            strategy=strategy,
            random_state=seed,
        )
        for queries, step in enumerate(steps, 1):
            if (protocol.active_queries - queries) % _QUERIES_PER_TEST == 0:
                yield row | {"queries": queries, "relative_error": error(step.model)}
