"""A dictionary and its penalty as a torch module."""

import torch
from torch import Tensor, nn

from striate.errors import InputError
from striate.model.dictionary import Dictionary, DictionaryLike, as_dictionary
from striate.model.preprocessing import HighPass
from striate.nn.checks import as_known, check_atoms, check_batch, require_positive
from striate.nn.functional import Solution, sparse_code
from striate.nn.high_pass import low_pass
from striate.runtime.defaults import MAX_ITER


class SparseCoder(nn.Module):
    """A layer from signals, `(batch, channels, *shape)`, to their codes, `(batch, K, *shape)`.

    It is `sparse_code` with the atoms and the penalty as parameters. As `encode` does, it first
    applies a dictionary's high-pass, through which gradients pass too.

    Args:
        dictionary: A `Dictionary`, a preset's name or a file; or a tensor of atoms,
            `(K, channels, *size)`, which brings no preprocessing. It is copied.
        penalty: A number, or `(K,)` to learn one for each atom. It is absolute. By default it is
            the dictionary's, for signals of scale 1 such as images in [0, 1].
        ridge, nonnegative, boundary, tol, max_iter: As in `sparse_code`.

    Attributes:
        atoms: A parameter, `(K, channels, *size)`.
        log_penalty: A parameter. Learning the logarithm keeps the penalty positive.
        high_pass: The dictionary's `HighPass`, or None.
    """

    def __init__(
        self,
        dictionary: DictionaryLike | Tensor,
        penalty: Tensor | float | None = None,
        *,
        ridge: float = 0.0,
        nonnegative: bool = False,
        boundary: str = "zero",
        tol: float | None = None,
        max_iter: int = MAX_ITER,
    ) -> None:
        super().__init__()
        self.high_pass: HighPass | None = None
        if isinstance(dictionary, Tensor):
            check_atoms(dictionary)
            atoms = dictionary.detach().clone()
        else:
            dictionary = as_dictionary(dictionary)
            atoms, self.high_pass = _atoms_of(dictionary), _high_pass_of(dictionary)
            penalty = dictionary.penalty if penalty is None else penalty
        if penalty is None:
            raise InputError("these atoms carry no penalty, so give one")
        penalty = torch.as_tensor(penalty, dtype=atoms.dtype, device=atoms.device).detach()
        if penalty.shape not in ((), (len(atoms),)):
            raise InputError(
                f"penalty must be a number, or one for each of the {len(atoms)} atoms; "
                f"got shape {tuple(penalty.shape)}"
            )
        require_positive(penalty, "penalty")
        self.atoms = nn.Parameter(atoms)
        self.log_penalty = nn.Parameter(penalty.log())
        self.ridge = ridge
        self.nonnegative = nonnegative
        self.boundary = boundary
        self.tol = tol
        self.max_iter = max_iter

    @property
    def penalty(self) -> Tensor:
        """The present penalty: a number, or `(K,)`."""
        return self.log_penalty.exp()

    def forward(self, signal: Tensor, mask: Tensor | None = None) -> Tensor:
        """Code a batch.

        Args:
            signal, mask: As in `sparse_code`.

        Returns:
            The codes, `(batch, K, *shape)`.
        """
        return self.solve(signal, mask).code

    def solve(
        self, signal: Tensor, mask: Tensor | None = None, *, start: Tensor | None = None
    ) -> Solution:
        """Code a batch, and keep the reconstructions and the certificates too.

        Args:
            signal, mask, start: As in `sparse_code`.

        Returns:
            The solution. Its reconstruction includes what the high-pass set aside.
        """
        smooth = None
        if self.high_pass:
            check_batch(signal, "the signal", self.atoms, channels=self.atoms.shape[1])
            known = None
            if mask is not None:
                known = torch.tensor(as_known(mask, signal), device=signal.device)
            smooth = low_pass(signal, self.high_pass.weight, known)
        solution = sparse_code(
            signal if smooth is None else signal - smooth,
            self.atoms,
            self.penalty,
            ridge=self.ridge,
            nonnegative=self.nonnegative,
            boundary=self.boundary,
            mask=mask,
            start=start,
            tol=self.tol,
            max_iter=self.max_iter,
        )
        if smooth is None:
            return solution
        return solution._replace(reconstruction=solution.reconstruction + smooth)

    def to_dictionary(self) -> Dictionary:
        """Copy the present atoms out of torch, for `encode` or to save them.

        Returns:
            A dictionary with the high-pass, and with the penalty if that is one number. Images'
            atoms have any channels last, and those of 1-D signals have them first.
        """
        atoms, channel_axis = self.atoms.detach(), None
        if atoms.shape[1] == 1:
            atoms = atoms[:, 0]
        else:
            channel_axis = 1 if atoms.ndim == 3 else -1
            atoms = atoms.movedim(1, channel_axis)
        return Dictionary(
            atoms,
            channel_axis=channel_axis,
            preprocessing=self.high_pass,
            penalty=None if self.penalty.ndim else self.penalty.item(),
        )

    def extra_repr(self) -> str:
        """Describe the layer when it is printed.

        Returns:
            The atoms' shape and the settings.
        """
        return (
            f"atoms={tuple(self.atoms.shape)}, high_pass={self.high_pass}, ridge={self.ridge}, "
            f"nonnegative={self.nonnegative}, boundary={self.boundary!r}, tol={self.tol}"
        )


def _atoms_of(dictionary: Dictionary) -> Tensor:
    """`(K, channels, *size)`, in torch's default type."""
    shape = len(dictionary), dictionary.channels, *dictionary.atom_shape
    atoms = dictionary.to_canonical(dictionary.atoms).reshape(shape)
    return torch.tensor(atoms, dtype=torch.get_default_dtype()).contiguous()


def _high_pass_of(dictionary: Dictionary) -> HighPass | None:
    if not isinstance(dictionary.preprocessing, HighPass | None):
        raise InputError(
            "the layer does not apply contrast normalisation. Give "
            "dictionary.replace(preprocessing='highpass') and a penalty, or normalise the signals "
            "yourself and give dictionary.replace(preprocessing=None)"
        )
    return dictionary.preprocessing
