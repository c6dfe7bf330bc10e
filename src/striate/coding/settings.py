"""The options of `encode` as one checked value, which can be sent to workers."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from striate.errors import InputError
from striate.model.code_format import BOUNDARIES
from striate.model.dictionary import Dictionary
from striate.model.preprocessing import ContrastNormalisation, HighPass
from striate.operators.blur import Blur
from striate.runtime.defaults import MAX_ITER, TOL
from striate.runtime.devices import device_name
from striate.validation import one_of, positive_number, whole_number

if TYPE_CHECKING:
    from striate.coding.prepare import Prepared

SOLVERS = ("auto", "working-set", "admm")
# Solvers aim a little low, because a code's own figures are measured again with other rounding.
SHARE_OF_TOL = 0.97
_AIMS = ("penalty", "target_error", "target_nonzeros")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Each field is the argument of `encode` that has its name."""

    penalty: float | None = None
    target_error: float | None = None
    target_nonzeros: int | None = None
    tol: float = TOL
    boundary: str = "zero"
    weights: ArrayLike | None = None
    nonnegative: bool = False
    ridge: float = 0.0
    groups: ArrayLike | str | None = None
    channel_axis: int | None = None
    huber: float | None = None
    operator: Blur | None = None
    background: float | None = None
    solver: str = "auto"
    max_iter: int = MAX_ITER
    device: str | None = None

    def __post_init__(self) -> None:
        vars(self).update(
            penalty=_optional_number(self.penalty, "penalty"),
            target_error=_optional_number(self.target_error, "target_error"),
            ridge=positive_number(self.ridge or 0, "ridge", or_zero=True),
            groups=_as_groups(self.groups),
            huber=_optional_number(self.huber, "huber"),
            background=_as_background(self.background),
            tol=positive_number(self.tol, "tol"),
            max_iter=whole_number(self.max_iter, "max_iter", minimum=0),
            nonnegative=bool(self.nonnegative),
            device=None if self.device is None else str(self.device),
        )
        one_of(self.boundary, "boundary", BOUNDARIES)
        one_of(self.solver, "solver", SOLVERS)
        self._check_problem()
        if self.device is not None:
            if self.solver == "working-set":
                raise InputError(
                    "the working-set solver runs on the CPU alone; leave out solver or device"
                )
            device_name(self.device)

    @property
    def keeps_channels(self) -> bool:
        """Whether atoms without channels are to code each of a signal's."""
        return self.channel_axis is not None or self.joins_channels

    def _check_problem(self) -> None:
        if self.target_nonzeros is not None:
            vars(self)["target_nonzeros"] = whole_number(self.target_nonzeros, "target_nonzeros")
        if self.channel_axis is not None:
            vars(self)["channel_axis"] = whole_number(self.channel_axis, "channel_axis", minimum=-4)
        aims = [name for name in _AIMS if getattr(self, name) is not None]
        if len(aims) > 1:
            raise InputError(f"{' and '.join(aims)} each decide how sparse the code is; give one")
        if not isinstance(self.operator, Blur | None):
            raise InputError(
                f"operator must be a striate.Blur, got {type(self.operator).__name__}; "
                "wrap a point-spread function as Blur(psf)"
            )

    @property
    def has_target(self) -> bool:
        """Whether the penalty is still to be found."""
        return self.target_error is not None or self.target_nonzeros is not None

    @property
    def joins_channels(self) -> bool:
        """Whether an atom's coefficients in all channels form a group."""
        return isinstance(self.groups, str) and self.groups == "channels"

    @property
    def blur_gain(self) -> float:
        """The operator's; 1 without one."""
        return self.operator.gain if self.operator else 1.0

    def group_labels(self, count: int) -> np.ndarray | None:
        """For each of `count` atoms, its group's number from 0; None if atoms form no groups."""
        if self.groups is None or self.joins_channels:
            return None
        if isinstance(self.groups, str):
            if count % 2:
                raise InputError(f"groups='pairs' needs an even number of atoms, got {count}")
            return np.arange(count) // 2
        if np.shape(self.groups) != (count,):
            raise InputError(
                f"groups must have one label for each of the {count} atoms, "
                f"got shape {np.shape(self.groups)}"
            )
        return np.asarray(self.groups)

    def check(self, dictionary: Dictionary) -> None:
        """Refuse a dictionary that these settings cannot code any signal with."""
        if not self.has_target:
            self.require_penalty(dictionary)
        self.group_labels(len(dictionary))
        self.preprocessed_by(dictionary)

    def preprocessed_by(self, dictionary: Dictionary) -> Dictionary:
        """The dictionary, without its preprocessing if a background takes the place of that."""
        if self.operator and self.operator.psf.ndim != len(dictionary.atom_shape):
            raise InputError(
                f"the PSF must have the atoms' {len(dictionary.atom_shape)} spatial axes, "
                f"got shape {self.operator.psf.shape}"
            )
        if dictionary.preprocessing is None or not (self.background or self.operator):
            return dictionary
        if isinstance(dictionary.preprocessing, ContrastNormalisation) and not self.background:
            raise InputError(
                "contrast normalisation cannot go with an operator: it would divide the blurred "
                "signal, where the atoms describe the scene. Give background= and a penalty, or "
                "use a dictionary with a high-pass"
            )
        return dictionary.replace(preprocessing=None)

    def require_penalty(self, dictionary: Dictionary) -> float:
        """The penalty given here or else the dictionary's, which may be relative."""
        penalty = self.penalty or dictionary.penalty
        if penalty is None:
            raise InputError(
                "this dictionary carries no penalty, so give one; "
                "a tenth of max_penalty() is a fair start"
            )
        return penalty

    def follows_scale(self, dictionary: Dictionary) -> bool:
        """Whether a signal's scale has any part in its penalty."""
        is_relative = self.penalty is None and not self.has_target and dictionary.relative_penalty
        return is_relative and not isinstance(dictionary.preprocessing, ContrastNormalisation)

    def absolute_penalty(self, signal: "Prepared") -> float:
        """The penalty for this signal, in the units of its detail."""
        unit = signal.penalty_unit if self.follows_scale(signal.dictionary) else 1
        if self.penalty is None and signal.dictionary.relative_penalty:
            unit *= signal.typical_weight * self.blur_gain  # so that their units decide nothing
        return self.require_penalty(signal.dictionary) * unit


def _optional_number(value: Any, name: str) -> float | None:
    return None if value is None else positive_number(value, name)


def _as_background(weight: Any) -> float | None:
    if isinstance(weight, bool | np.bool_):
        return HighPass().weight if weight else None
    return _optional_number(weight, "background")


def _is_label(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, Real) and not math.isnan(value))


def _as_groups(groups: Any) -> np.ndarray | str | None:
    """Labels of any type become numbers from 0."""
    if groups is None or isinstance(groups, str):
        return groups if groups is None else one_of(groups, "groups", ("channels", "pairs"))
    labels = np.asarray(groups, object)
    if labels.ndim != 1 or not all(map(_is_label, labels)):
        raise InputError(
            "groups must be 'channels', 'pairs', or one label for each atom, "
            "as a flat sequence of names or numbers without NaN"
        )
    return np.unique(labels.tolist(), return_inverse=True)[1]
