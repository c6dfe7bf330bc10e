"""The sizes of the CIFAR-10 reproduction, and the rows of its table."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple

from striate.reproduce.banks import FIXED, FIXED_LEARNED, HETEROGENEOUS, HETEROGENEOUS_LEARNED

DICTIONARIES = (HETEROGENEOUS, HETEROGENEOUS_LEARNED, FIXED, FIXED_LEARNED)
CUTOFFS = (0.0, 0.2, 0.5)


class Condition(NamedTuple):
    """What a network is fed: a row of the table."""

    input: Literal["image", "normalised", "reconstruction", "coefficients"]
    dictionary: str | None = None
    cutoff: float = 0

    @property
    def name(self) -> str:
        return f"{self.input}-{self.dictionary}-{self.cutoff}"


CONDITIONS = (
    Condition("image"),
    Condition("normalised"),
    *(Condition("reconstruction", name, cutoff) for name in DICTIONARIES for cutoff in CUTOFFS),
    Condition("coefficients", HETEROGENEOUS_LEARNED),
)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a network is trained. The defaults are the paper's."""

    epochs: float = 100
    batch: int = 64
    optimiser: Literal["SGD", "Muon"] = "SGD"
    rate: float = 0.001
    anneal: bool = False  # let the rate rise briefly, and then fall linearly to zero
    label_smoothing: float = 0.0
    flips: bool = False  # train on mirror images too, and judge an image together with its own
    bfloat16: bool = False  # where the device has it


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """The defaults are the paper's, but for the validation split and the gap, which it lacks."""

    training: int = 45_000
    validation: int = 5_000
    test: int = 10_000
    size: int = 128  # the side of an image
    tol: float = 0.1  # of the codes
    width: int = 64  # this and the next are the arguments of `vgg16`
    compact: bool = False
    recipe: Recipe = field(default_factory=Recipe)
    coefficient_recipe: Recipe = field(default_factory=Recipe)
    seeds: int = 1  # networks for each row

    def recipe_for(self, condition: Condition) -> Recipe:
        return self.coefficient_recipe if condition.input == "coefficients" else self.recipe

    def shared_settings(self) -> dict[str, Any]:
        """What the rows have in common, as one flat mapping."""
        settings = asdict(self)
        del settings["coefficient_recipe"], settings["seeds"]
        recipe = settings.pop("recipe")
        return settings | recipe


_SHORT_RECIPE = Recipe(
    epochs=2.5,
    batch=200,
    optimiser="Muon",
    rate=0.05,
    anneal=True,
    label_smoothing=0.2,
    flips=True,
    bfloat16=True,
)
_CPU = Protocol(
    size=32,
    tol=0.2,
    width=16,
    compact=True,
    recipe=_SHORT_RECIPE,
    # A mirrored map is not the code of the mirrored image, since the atoms have no mirror twins.
    coefficient_recipe=replace(_SHORT_RECIPE, flips=False),
    seeds=3,
)
PRESETS = {
    "paper": Protocol(),
    "cpu": _CPU,
    "quick": replace(
        _CPU,
        training=640,
        validation=64,
        test=128,
        width=8,
        recipe=replace(_CPU.recipe, batch=64),
        coefficient_recipe=replace(_CPU.coefficient_recipe, batch=64),
        seeds=2,
    ),
}
