"""Ceilings on the steps that a photograph takes, about a fifth above today's, so detuning shows."""

import pytest

from striate import encode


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
