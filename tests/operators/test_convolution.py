"""The operator's algebra, on signals of several tiles."""

import numpy as np
import pytest
import scipy.ndimage

from striate.operators.convolution import Convolution, Selection, Synthesis

SHAPES = [
    ((7, 1, 1, 12, 12), (1, 70, 131)),
    ((2, 3, 1, 7, 8), (1, 37, 66)),
    ((2, 1, 1, 17, 16), (1, 40, 65)),
    ((3, 2, 1, 1, 21), (1, 1, 4500)),
    ((2, 2, 3, 4, 5), (6, 11, 67)),
    ((2, 1, 1, 3, 1), (1, 50, 1)),
]


@pytest.fixture(
    params=[
        (*shapes, dtype, periodic)
        for shapes in SHAPES
        for dtype in "fd"
        for periodic in (False, True)
    ]
)
def setting(request):
    atom_shape, shape, dtype, periodic = request.param
    rng = np.random.default_rng(0)
    atoms = rng.standard_normal(atom_shape).astype(dtype)
    maps = (
        rng.standard_normal((len(atoms), *shape)) * (rng.random((len(atoms), *shape)) < 0.1)
    ).astype(dtype)
    signal = rng.standard_normal((atom_shape[1], *shape)).astype(dtype)
    return Convolution(atoms, shape, periodic), maps, signal, "wrap" if periodic else "constant"


def test_synthesis_is_scipys_convolution(setting):
    operator, maps, _, mode = setting
    expected = [
        sum(
            scipy.ndimage.convolve(plane, atom, mode=mode)
            for plane, atom in zip(maps, channel, strict=True)
        )
        for channel in operator.atoms.swapaxes(0, 1)
    ]
    np.testing.assert_allclose(
        Synthesis(operator, np.flatnonzero(maps))(maps[maps != 0]), expected, atol=1e-4
    )


def test_both_adjoints_agree_with_synthesis(setting):
    operator, maps, signal, _ = setting
    support, order = operator.locate(np.flatnonzero(maps))
    values = maps[maps != 0][order]
    product = pytest.approx(
        (operator.synthesise(support, values) * signal).sum(dtype=float), abs=0.02
    )
    assert (operator.analyse(support, signal) * values).sum(dtype=float) == product
    assert (operator.correlate_maps(support, values, signal) * operator.atoms).sum(
        dtype=float
    ) == product


@pytest.mark.parametrize("fast", [False, True])
def test_a_scan_finds_every_large_correlation_and_keeps_the_code(setting, fast):
    operator, maps, signal, _ = setting
    scores = np.abs(Synthesis(operator, np.arange(maps.size)).adjoint(signal))
    top = np.sort(scores)[-40:]
    floor = top[np.diff(top).argmax() :][
        :2
    ].mean()  # far from any score, so that rounding cannot matter
    found = operator.scan(
        operator.scan_table(np.ones(len(maps)), fast), None, signal, Selection(-1, floor, 0)
    )
    assert found.largest == pytest.approx(scores.max(), rel=1e-5)

    support, order = operator.locate(np.flatnonzero(maps))
    merged, values = operator.merge(
        found.chosen, support, maps[maps != 0][order], np.ones(len(order), bool)
    )
    index = operator.index(merged)
    np.testing.assert_array_equal(
        np.sort(index), np.flatnonzero((scores > floor) | (maps.ravel() != 0))
    )
    np.testing.assert_array_equal(values, maps.ravel()[index])


def test_a_rounded_scan_bounds_its_error_and_names_the_tiles_to_check(setting):
    operator, maps, signal, _ = setting
    signal = signal + 20  # an offset that the rounding must carry
    nothing, factors = Selection(-1, np.inf, 1), np.ones(len(maps))
    exact = operator.scan(operator.scan_table(factors), None, signal, nothing)
    rough = operator.scan(operator.scan_table(factors, True, rounded=True), None, signal, nothing)
    assert (abs(rough.by_tile - exact.by_tile) <= rough.errors + 1e-9 * exact.largest).all()
    assert rough.largest < 1.2 * exact.largest
    assert exact.by_tile.argmax() in rough.doubtful_tiles


def test_scoring_a_list_again_chooses_as_a_scan_does(setting):
    operator, maps, signal, _ = setting
    table = operator.scan_table(np.ones(len(maps)))
    top = operator.scan(table, None, signal, Selection(-1, np.inf, 1)).largest

    def scanned(share):
        return operator.listed(operator.scan(table, None, signal, Selection(-1, share * top, 0))[2])

    near_misses = scanned(0.3)
    thresholds = np.full(len(maps), top)
    largest, chosen = operator.choose_among(near_misses, thresholds, signal, Selection(-1, 0.6, 0))
    found = set(operator.index(operator.listed(chosen)))
    assert largest == pytest.approx(1, abs=1e-3)
    assert set(operator.index(scanned(0.601))) <= found <= set(operator.index(scanned(0.599)))
