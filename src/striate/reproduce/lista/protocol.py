"""The sizes of the Bayesian LISTA reproduction."""

from dataclasses import dataclass

DEEP = 20  # thresholdings
SHALLOW = 4  # at which the number of observations is swept
OBSERVATIONS = 50  # K of the synthetic problem, at which the depth is swept
DIGIT_OBSERVATIONS = (100, 250)


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The paper's, with fewer points and seeds where they cost most, and shorter on digits."""

    seeds: tuple[int, ...] = tuple(range(10))
    published_seeds: tuple[int, ...] = tuple(range(5))  # for its 1,000 epochs on synthetic data
    few_seeds: tuple[int, ...] = (0, 1, 2)  # for the sweeps, and to train a 784 x 784 matrix
    depths: tuple[int, ...] = (2, 4, 10, 20)
    observation_counts: tuple[int, ...] = (10, 25, 50, 75, 100)
    training_pairs: int = 1000
    training_digits: int = 100
    test_pairs: int = 100
    published_epochs: int = 1000
    sweep_epochs: int = 100  # of the published method
    digit_epochs: int = 10
    digit_steps: int = 60
    large_steps: int = 30
    active_seeds: tuple[int, ...] = tuple(range(20))
    active_start: int = 50  # digits that are labelled before the first query
    active_pool: int = 500
    active_queries: int = 10
    monte_carlo_draws: int = 20_000


FULL = Protocol()
QUICK = Protocol(
    seeds=(0, 1),
    published_seeds=(0, 1),
    few_seeds=(0,),
    depths=(4, 20),
    observation_counts=(25, 50),
    published_epochs=30,
    sweep_epochs=10,
    digit_epochs=2,
    digit_steps=15,
    large_steps=5,
    active_seeds=(0,),
    active_pool=50,
    active_queries=2,
    monte_carlo_draws=2000,
)
