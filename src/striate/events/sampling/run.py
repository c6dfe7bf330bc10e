"""Warm the chains up while fitting the noise and the prior, and then draw until they agree."""

import math
from typing import NamedTuple

import numpy as np

from striate.events.noise import Whitening
from striate.events.sampling.chains import CHAINS, Chains, pooled
from striate.events.sampling.colour import first_likelihood, refitted
from striate.events.sampling.density import require_few_events, require_noise_unlike_atoms
from striate.events.sampling.likelihood import Draw, Likelihood, Observation
from striate.events.sampling.prior import fit_prior

MAX_DISAGREEMENT = 0.05
_DISPUTED = 0.8  # a difference between two chains' probabilities of an event

_WARM_UP_ROUNDS = 48  # of one sweep
_SWEEPS_PER_DRAW = 2
_DRAWS_PER_CHAIN = 50
_COLOUR_FITS = (9, 17, 27, 39)  # the rounds after which the noise's colour is fitted again
_CLEAR_EVENT = 3.0  # standard errors
_COOLING = 0.6  # the least share of the noise's variance that is left after a round
_FIRST_COVERAGE = 0.4  # of the signal by events, under the first prior


class Given(NamedTuple):
    """What the caller fixed, in the observation's units. None is fitted."""

    noise: float | None
    rate: np.ndarray | None
    slab: np.ndarray | None
    nonnegative: bool


class Sample(NamedTuple):
    """Draws, in which the chains take turns, and how far the chains differ."""

    draws: list[Draw]
    disagreement: float
    sweeps: int  # of each chain, in all


class Run:
    """Chains, with the noise and the prior that stochastic EM fits to their codes."""

    def __init__(self, observation: Observation, given: Given, chains: Chains) -> None:
        self._observation, self._given, self._chains = observation, given, chains
        self._shape = observation.signal.shape[1:]
        self._rounds = self._sweeps = 0
        self._draws = chains.draws()
        if given.noise is None:
            self.likelihood = first_likelihood(observation)
        else:
            channels = len(observation.signal)
            whitening = Whitening.white(np.full(channels, given.noise))
            self.likelihood = Likelihood(observation, whitening, np.zeros((channels, 1, 1, 1)))
        # Starting hot, as if all were noise, lets the largest events settle first.
        self._variance = max(self.likelihood.noise_variance(self._draws[0]), 1.0)
        self._fit_prior()

    def sample(self, max_sweeps: int) -> Sample:
        """Draw, and while the chains differ, start again with twice the sweeps between draws."""
        self._warm_up()
        spacing = _SWEEPS_PER_DRAW
        while True:
            draws = [draw for _ in range(_DRAWS_PER_CHAIN) for draw in self._round(spacing)]
            disagreement = _disagreement(draws, self._shape, self._chains.window)
            spacing *= 2
            can_go_on = self._sweeps + spacing * _DRAWS_PER_CHAIN <= max_sweeps
            if disagreement <= MAX_DISAGREEMENT or not can_go_on:
                return Sample(draws, disagreement, self._sweeps)
            self._chains.focus(self._draws)

    def _warm_up(self) -> None:
        for _ in range(_WARM_UP_ROUNDS):
            draws = self._round(sweeps=1)
            self._chains.focus(draws)
            if self._given.noise is None and self._rounds in _COLOUR_FITS:
                self._refit_colour(draws[0])

    def _refit_colour(self, draw: Draw) -> None:
        heat = self._variance / self.likelihood.noise_variance(draw)
        if self._rounds == _COLOUR_FITS[0]:
            # Faint events and noise of their colour trade places slowly. The first colour was too
            # quiet, so its faint events are given back to the noise.
            energies = self.likelihood.atom_energies[draw.events[:, 3]]
            is_clear = draw.amplitudes**2 * energies > _CLEAR_EVENT**2 * self._variance
            draw = Draw(draw.events[is_clear], draw.amplitudes[is_clear])
        residual = self._observation.residual(draw)
        self.likelihood = refitted(self._observation, residual, self.likelihood.floor)
        self._variance = max(heat, 1.0)
        # Non-negative atoms are mostly transients that decay, and any drift has their spectrum.
        can_tell = self.likelihood.whitening.is_coloured and not self._given.nonnegative
        if self._rounds == _COLOUR_FITS[-1] and can_tell:
            require_noise_unlike_atoms(self._observation, residual)

    def _round(self, sweeps: int) -> list[Draw]:
        """Advance the chains, and refit the noise's level and the prior."""
        self._chains.advance(self.likelihood.tables, self.prior, 1 / self._variance, sweeps)
        self._draws = self._chains.draws()
        self._rounds += 1
        self._sweeps += sweeps
        require_few_events(self._observation, self._draws[0])
        variance = 1.0
        if self._given.noise is None:
            variance = self.likelihood.noise_variance(self._draws[self._rounds % CHAINS])
        is_cooling = self._rounds < _WARM_UP_ROUNDS
        self._variance = max(variance, _COOLING * self._variance * is_cooling)
        self._fit_prior()
        return self._draws

    def _fit_prior(self) -> None:
        energies, given = self.likelihood.atom_energies, self._given
        errors = np.sqrt(self._variance / np.where(energies > 0, energies, 1))
        prior = fit_prior(self._draws, math.prod(self._shape), errors, given.nonnegative)
        if given.rate is not None:
            prior = prior._replace(rate=given.rate)
        elif self._rounds <= _COLOUR_FITS[0]:  # the codes are still filling, and say too little
            least = _FIRST_COVERAGE / max(self._observation.atoms[0, 0].size, 10) / len(energies)
            prior = prior._replace(rate=np.maximum(prior.rate, least))
        if given.slab is not None:
            prior = prior._replace(mean=np.zeros_like(given.slab), deviation=given.slab)
        self.prior = prior._replace(rate=prior.rate * (energies > 0))


def _disagreement(draws: list[Draw], shape: tuple[int, ...], window: tuple[int, ...]) -> float:
    """Of the events that some chain thinks likely, the share that another all but rules out."""
    events, chain = pooled(draws)
    block = np.array([*((size + 1) // 2 for size in window), 1])
    keys = np.ravel_multi_index((events // block).T, (*shape, events[:, 3].max(initial=0) + 1))
    distinct, place = np.unique(keys, return_inverse=True)
    counts = np.bincount(place * CHAINS + chain, minlength=len(distinct) * CHAINS)
    chances = np.minimum(counts.reshape(-1, CHAINS) * CHAINS / len(draws), 1)
    likely = int(np.count_nonzero(chances.max(axis=1) > 0.5))
    return float(np.count_nonzero(np.ptp(chances, axis=1) > _DISPUTED) / max(likely, 1))
