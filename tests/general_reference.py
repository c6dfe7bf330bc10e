"""Every problem that `encode` solves, on explicit matrices. It shares no code with striate."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
from reference import Case, synthesise


def matrix_of(function, shape):
    impulses = np.eye(np.prod(shape)).reshape(-1, *shape)
    return np.stack([function(impulse).ravel() for impulse in impulses], axis=1)


@dataclass
class GeneralCase(Case):
    """Any channels are last, whether the atoms have them or `channel_axis` names them."""

    @classmethod
    def draw(cls, shape, atom_shape, count=4, layers=0, **arguments):
        case = cls.random(shape, atom_shape, count, **arguments)
        if layers:
            case.signal = np.random.default_rng(2).standard_normal((*shape, layers))
            case.options["channel_axis"] = -1
        return case

    @property
    def dims(self):
        return self.atoms.ndim - 1 - self.channels

    @property
    def scene_shape(self):
        blur = self.options.get("operator")
        steps = (*blur.step, 1)[: self.signal.ndim] if blur else 1
        return tuple(np.multiply(self.signal.shape, steps).tolist())

    @property
    def dense_shape(self):
        return len(self.atoms), *self.scene_shape[: self.signal.ndim - self.channels]

    def each_channel(self, function, array):
        if array.ndim == self.dims:
            return function(array)
        return np.stack([function(array[..., c]) for c in range(array.shape[-1])], axis=-1)

    def synthesise(self, maps):
        if "channel_axis" not in self.options:
            return super().synthesise(maps)
        return np.stack([Case.synthesise(self, m) for m in np.moveaxis(maps, -1, 0)], axis=-1)

    def observe(self, scene):
        if not (blur := self.options.get("operator")):
            return scene
        boundary = self.options.get("boundary", "zero")
        blurred = self.each_channel(lambda c: synthesise(blur.psf[None], c[None], boundary), scene)
        return blurred[tuple(slice(None, None, step) for step in blur.step)]

    def differences(self, background):
        wraps = self.options.get("boundary") == "periodic"
        steps = [
            background - np.roll(background, 1, axis) if wraps else np.diff(background, axis=axis)
            for axis in range(self.dims)
        ]
        return np.concatenate(steps, axis=None)

    @cached_property
    def sample_weights(self):
        weights = np.asarray(self.options.get("sample_weights", 1.0))
        return (
            weights.reshape(weights.shape + (1,) * (self.signal.ndim - weights.ndim))
        ) * self.known

    @cached_property
    def group_of(self):
        """Each coefficient's group, as a number."""
        places = np.arange(np.prod(self.dense_shape)).reshape(self.dense_shape)
        groups = self.options.get("groups", range(len(self.atoms)))
        if isinstance(groups, str):
            return (places // places.shape[-1]).ravel()
        return places[[list(groups).index(label) for label in groups]].ravel()

    def group_norms(self, x):
        """The norm of each coefficient's group."""
        return np.sqrt(np.bincount(self.group_of, x * x))[self.group_of]

    def objective(self, maps, background=0):
        error = np.abs(self.signal - self.observe(self.synthesise(maps) + background))
        delta = self.options.get("huber", error.max())
        charges = np.where(error <= delta, error**2 / 2, delta * error - delta**2 / 2)
        x = maps.ravel().astype(float)
        shares = x * x / self.group_norms(x).clip(min=1e-300)  # they sum to their group's norm
        total = (self.sample_weights * charges).sum() + self.penalty * self.weights.ravel() @ shares
        if "background" in self.options:
            total += self.options["background"] / 2 * np.square(self.differences(background)).sum()
        return total + self.options.get("ridge", 0) / 2 * x @ x

    def optimum(self, steps=4000):
        """The maps and the background, by textbook ADMM over the code and the error."""
        w, s = self.sample_weights.ravel(), self.signal.ravel().astype(float)
        blur = matrix_of(self.observe, self.scene_shape)
        matrix = blur @ matrix_of(self.synthesise, self.dense_shape)
        count, rho = matrix.shape[1], 0.5
        curvature = rho * np.eye(count)
        if smoothness := self.options.get("background"):
            gradient = matrix_of(self.differences, self.scene_shape)
            matrix = np.hstack([matrix, blur])
            curvature = scipy.linalg.block_diag(curvature, smoothness * gradient.T @ gradient)
        inverse = np.linalg.pinv(curvature + rho * matrix.T @ matrix)
        from_code, from_error = rho * inverse[:, :count], rho * inverse @ matrix.T
        thresholds, limit = (
            self.penalty * self.weights.ravel() / rho,
            self.options.get("huber", 1e30),
        )
        code, code_dual, error, error_dual = *np.zeros((2, count)), *np.zeros((2, len(s)))
        for _ in range(steps):
            both = from_code @ (code - code_dual) + from_error @ (s - error + error_dual)
            free_code, free_error = both[:count] + code_dual, s - matrix @ both + error_dual
            allowed = free_code.clip(min=0) if self.options.get("nonnegative") else free_code
            kept = (1 - thresholds / self.group_norms(allowed).clip(min=1e-300)).clip(min=0)
            last, code = code, allowed * kept / (1 + self.options.get("ridge", 0) / rho)
            error = free_error - w / rho * (free_error * rho / (rho + w)).clip(-limit, limit)
            moved = np.abs(free_error - error - error_dual).max() + np.abs(code - last).max()
            code_dual, error_dual = free_code - code, free_error - error
            if moved < 1e-9:
                break
        background = both[count:].reshape(self.scene_shape) if smoothness else 0
        return code.reshape(self.dense_shape), background
