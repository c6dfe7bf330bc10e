"""Ceilings on the steps that a photograph takes, about a fifth above today's, so detuning shows."""

import numpy as np
import pytest

from striate import ContrastNormalisation, Dictionary, encode


@pytest.mark.parametrize(
    ("preset", "options", "ceiling"),
    [
        ("natural", {}, 405),
        ("natural-colour", {}, 450),
        ("heterogeneous-learned", {}, 950),
        ("heterogeneous", {}, 3100),
        ("heterogeneous", {"tol": 0.5, "boundary": "periodic"}, 150),
        ("fixed", {"tol": 0.15, "penalty": 0.05, "boundary": "periodic"}, 150),
        ("natural", {"nonnegative": True}, 360),
        ("natural", {"solver": "admm", "tol": 0.05, "penalty": 0.1}, 490),
    ],
)
def test_a_photograph_takes_few_steps(colour_photo, preset, options, ceiling):
    corners = [(80, 180), (300, 100), (380, 320)]
    crops = [colour_photo[row : row + 64, column : column + 64] for row, column in corners]
    images = crops if preset == "natural-colour" else [crop[..., 1] for crop in crops]
    codes = [encode(image, preset, threads=1, **options) for image in images]
    assert {code.certificate.solver for code in codes} == {options.get("solver", "working-set")}
    assert sum(code.certificate.iterations for code in codes) <= ceiling


def test_a_tiny_penalty_does_not_wreck_the_first_rounds(colour_photo):
    for row, column in [(80, 180), (300, 100), (380, 320), (200, 200)]:
        crop = colour_photo[row : row + 96, column : column + 96, 1]
        code = encode(crop, "natural", penalty=2e-4, tol=0.5, threads=1)
        assert (code.certificate.solver, code.converged) == ("working-set", True)


def test_a_stack_with_flat_atoms_takes_no_more_steps_than_its_planes(colour_photo):
    green = colour_photo[200:328, 200:232, 1] / np.float32(255)
    planes = ContrastNormalisation().split(green[None]).detail.reshape(4, 32, 32)
    atoms = Dictionary.load("fixed").atoms
    options = {"penalty": 0.004, "tol": 0.2, "boundary": "periodic"}
    alone = [encode(plane, Dictionary(atoms), **options).certificate.iterations for plane in planes]
    together = encode(planes, Dictionary(atoms[:, None]), **options)
    assert together.certificate.iterations <= 2 * max(alone)
