"""The scikit-learn transformer that codes and pools."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from striate.coding.doubts import warn_of_batch
from striate.coding.many import coding_pool
from striate.coding.prepare import prepare
from striate.coding.settings import Settings
from striate.errors import InputError
from striate.features.featuriser import Featuriser
from striate.features.pooling import STATISTICS, Pooling
from striate.features.signals import (
    Layout,
    as_sides,
    as_signals,
    find_channels,
    is_table,
    shared_scale,
)
from striate.learning.learn import learn_dictionary
from striate.learning.starts import outline
from striate.model.dictionary import Dictionary, DictionaryLike, as_dictionary
from striate.runtime.defaults import MAX_ITER, TOL
from striate.runtime.seeds import check_seed, draw_seed
from striate.runtime.threads import count_cores
from striate.validation import (
    divisor,
    float_type,
    one_of,
    positive_number,
    whole_number,
    without_torch,
)


class SparseFeatures(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer that codes each signal, and pools its coefficients on a grid.

    `fit` fixes the dictionary, the scale and the penalty, so a signal's features never depend on
    what it is transformed with. They are shares of that scale, so the data's units decide nothing.
    Give `transform` the units that `fit` had: 8-bit images and floats in 0-255 count as the same,
    but floats in 0-1 do not.

    Args:
        dictionary: A `Dictionary`, a preset's name or a file. By default "natural", unless `atoms`
            is given.
        learn: Adapt the dictionary to the signals in `fit`.
        atoms: In place of a dictionary, how many atoms to learn from the signals.
        size: Of such atoms, with one length for each axis: `(7, 7)` for images, 25 for 1-D signals.
        steps: The budget of learning, as in `learn_dictionary`.
        penalty: Absolute, as in `encode`. By default it is the dictionary's, at the fitted scale.
        scale: As in `encode`. By default it is found in `fit`: the largest of the images', or the
            median of the 1-D signals'.
        grid: The number of cells along every axis, or along each. Cells overlap, and stretch with
            the signal, so signals may differ in size. 1 pools over the whole signal.
        pooling: What a cell gives of the coefficients' magnitudes: their root mean square, "rms";
            their "mean"; or their "max".
        split_signs: Pool positive and negative coefficients apart, which doubles the features.
        signal_shape: What to reshape each sample to, such as `(28, 28)` for flattened images.
        channel_axis: That of one sample. By default a sample with one axis more than the atoms has
            channels on the shorter of its first and last axes. Atoms without channels code each
            channel apart.
        nonnegative, ridge, boundary, tol, max_iter: As in `encode`.
        random_state: The seed of learning.
        n_jobs: The cores to use: None for one, and -1 for all. The result does not depend on it.

    Attributes:
        dictionary_: The `Dictionary` in use.
        scale_: The training signals' scale, in their stored values.
        penalty_: The absolute penalty at which every signal is coded.
    """

    def __init__(
        self,
        dictionary: DictionaryLike | None = None,
        *,
        learn: bool = False,
        atoms: int | None = None,
        size: int | Sequence[int] | None = None,
        steps: int | None = None,
        penalty: float | None = None,
        scale: float | None = None,
        grid: int | Sequence[int] = 4,
        pooling: str = "rms",
        split_signs: bool = True,
        signal_shape: Sequence[int] | None = None,
        channel_axis: int | None = None,
        nonnegative: bool = False,
        ridge: float = 0.0,
        boundary: str = "zero",
        tol: float = TOL,
        max_iter: int = MAX_ITER,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.dictionary = dictionary
        self.learn = learn
        self.atoms = atoms
        self.size = size
        self.steps = steps
        self.penalty = penalty
        self.scale = scale
        self.grid = grid
        self.pooling = pooling
        self.split_signs = split_signs
        self.signal_shape = signal_shape
        self.channel_axis = channel_axis
        self.nonnegative = nonnegative
        self.ridge = ridge
        self.boundary = boundary
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Fix the scale and the penalty, and learn the dictionary if that was asked for.

        Args:
            X: The signals, such as `(n, h, w)`, `(n, h, w, 3)`, `(n, length)` or
                `(n, channels, length)`; or a list of signals of any sizes.
            y: It is ignored.

        Returns:
            This transformer.
        """
        for name in ("dictionary_", "n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        check_seed(self.random_state)
        signals = self._signals(X, reset=True)
        dictionary, channel_axis = self._first_dictionary(signals[0])
        layout = Layout.of(signals[0], channel_axis, dictionary)
        signals = layout.arrange(signals)
        settings = self._settings(layout)
        pooling = self._pooling(dictionary, layout)
        if self.scale is None:
            scale = shared_scale(signals, dictionary, settings)
        else:
            scale = positive_number(self.scale, "scale")
        if self.learn or self.atoms is not None:
            dictionary = self._learned(signals, dictionary, settings, scale)

        dictionary = dictionary.with_default_penalty()
        example = prepare(signals[0], dictionary, scale=scale, settings=settings)
        self.scale_, self.penalty_ = scale, settings.absolute_penalty(example)
        self._layout = layout
        self._featuriser = Featuriser(
            dictionary=dictionary,
            settings=replace(settings, penalty=self.penalty_),
            pooling=pooling,
            divisor=divisor(signals[0].dtype),
            unit=example.penalty_unit,
        )
        self.dictionary_ = dictionary
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Code and pool.

        Args:
            X: Signals with the axes and the units of those in `fit`. Their sizes may differ from
                those, unless both are tables with a row for each signal.

        Returns:
            The features, `(n, features)`, which `get_feature_names_out` names. They are float64
            if `X` needs that, and otherwise float32.

        Warns:
            ConvergenceWarning: If any code's budget runs out.
            EmptyCodeWarning: If the penalty leaves no coefficient in any signal.
        """
        check_is_fitted(self)
        signals = self._layout.arrange(self._signals(X, reset=False))
        self._refuse_levels_after_shares(signals)
        featuriser, doubts = self._featuriser, []
        features = np.empty((len(signals), featuriser.pooling.size), float_type(signals[0].dtype))
        with coding_pool(featuriser.settings, self._workers(), None) as pool:
            for number, (row, doubt) in enumerate(pool.map(featuriser, signals)):
                features[number] = row
                doubts.append(doubt)
        warn_of_batch(doubts)
        return features

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        """Name the features.

        Args:
            input_features: It is ignored, since no feature belongs to one input.

        Returns:
            One name for each, such as "atom3_positive_cell0_2".
        """
        check_is_fitted(self)
        return np.array(self._featuriser.pooling.names(), dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "dictionary_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _signals(self, X: Any, *, reset: bool) -> list[np.ndarray]:
        X = without_torch(X)
        if is_table(X):
            X = validate_data(self, X, reset=reset)
        shape = None if self.signal_shape is None else as_sides(self.signal_shape, "signal_shape")
        return as_signals(X, shape)

    def _refuse_levels_after_shares(self, signals: list[np.ndarray]) -> None:
        """Elsewhere in striate `uint8` equals floats in [0, 1], so this slip is easily made."""
        levels, were_shares = divisor(signals[0].dtype), self.scale_ <= 1
        is_image = self._layout.axes > 1
        if levels > 1 and were_shares and is_image and any(each.max() > 1 for each in signals):
            raise InputError(
                f"fit was given images in [0, 1], but these are {signals[0].dtype}; give both the "
                f"same units, for example by dividing these by {levels:g}"
            )

    def _first_dictionary(self, signal: np.ndarray) -> tuple[Dictionary, int | None]:
        """The given dictionary, or blank atoms to learn; and the signal's axis of channels."""
        if self.atoms is None and self.size is None:
            dictionary = as_dictionary("natural" if self.dictionary is None else self.dictionary)
            axes = len(dictionary.atom_shape)
            return dictionary, find_channels(signal.shape, axes, self.channel_axis)
        if self.dictionary is not None or self.atoms is None or self.size is None:
            raise InputError("give either a dictionary, or the number of atoms with their size")
        sides = as_sides(self.size, "size")
        if len(sides) == 1 and signal.ndim > 1 and self.channel_axis is None:
            raise InputError(
                f"size={self.size} is that of 1-D atoms, but samples have shape {signal.shape}; "
                f"give size={sides * 2} for images, or the channel_axis of 1-D signals"
            )
        axis = find_channels(signal.shape, len(sides), self.channel_axis)
        if axis is not None:
            signal = np.moveaxis(signal, axis, 0 if len(sides) == 1 else -1)
            if len(sides) == 1 and len(signal) > signal.shape[1]:
                raise InputError(
                    "with more channels than samples, give the atoms to start from, as "
                    "dictionary=random_dictionary(...) with learn=True"
                )
        return outline(signal, self.atoms, sides, None), axis

    def _settings(self, layout: Layout) -> Settings:
        return Settings(
            penalty=self.penalty,
            channel_axis=-1 if layout.codes_channels_apart else None,
            nonnegative=self.nonnegative,
            ridge=self.ridge,
            boundary=self.boundary,
            tol=self.tol,
            max_iter=self.max_iter,
        )

    def _pooling(self, dictionary: Dictionary, layout: Layout) -> Pooling:
        grid = as_sides(self.grid, "grid")
        if len(grid) not in (1, layout.axes):
            raise InputError(
                f"grid must be one number, or one for each of the {layout.axes} axes; "
                f"got {self.grid}"
            )
        return Pooling(
            channels=layout.channels if layout.codes_channels_apart else 1,
            atoms=len(dictionary),
            splits_signs=bool(self.split_signs) and not self.nonnegative,
            grid=grid * (layout.axes // len(grid)),
            statistic=one_of(self.pooling, "pooling", STATISTICS),
        )

    def _learned(
        self, signals: list[np.ndarray], start: Dictionary, settings: Settings, scale: float
    ) -> Dictionary:
        fit = learn_dictionary(
            signals,
            start if self.atoms is None else None,
            atoms=self.atoms,
            size=self.size,
            steps=self.steps,
            penalty=settings.penalty,
            scale=scale,
            channel_axis=settings.channel_axis,
            nonnegative=settings.nonnegative,
            ridge=settings.ridge,
            boundary=settings.boundary,
            seed=draw_seed(self.random_state),
            workers=self._workers(),
        )
        return fit.dictionary

    def _workers(self) -> int:
        """As in scikit-learn, -1 stands for all cores, and -2 for all but one."""
        if self.n_jobs is None:
            return 1
        if isinstance(self.n_jobs, int | np.integer) and self.n_jobs < 0:
            return max(1, count_cores(None) + 1 + int(self.n_jobs))
        return whole_number(self.n_jobs, "n_jobs")
