"""The protocols on tiny images, and each verdict on constructed records."""

import csv

import numpy as np
import pytest
from PIL import Image
from sporco.admm.cbpdn import ConvBPDN

from striate import Dictionary, InputError
from striate.analysis import CUTOFFS, fit_dirac_laplacian
from striate.analysis.dirac_laplacian import gaussian_distance
from striate.reproduce import banks
from striate.reproduce.csc import admm, evidence, protocol
from striate.reproduce.csc.claims import further_findings, paper_claims
from striate.reproduce.csc.evidence import Evidence
from striate.reproduce.csc.report import draw_report
from striate.reproduce.csc.verdicts import judge
from striate.storage.atomic import write_text
from striate.storage.records import Records, Rows

IMAGES, SUBSET = 20, 8
NOT_ROBUST = "reproduced, but not robust to "
# Learning moved each atom to the place of the next, so its start's label would mislead.
BUILT = [(0, 3), (45, 3), (45, 30)]
FITTED = BUILT[1:] + BUILT[:1]
# Figures under which every claim of the paper holds.
COLUMNS = ("psnr", "sparseness", "scale", "baseline", "usage")
AS_CLAIMED = {
    banks.FIXED: (30, 0.90, 1, 1, [100, 900, 0]),
    banks.HETEROGENEOUS: (35, 0.92, 2, 3, [100, 900, 0]),
    banks.FIXED_LEARNED: (50, 0.94, 3, 1, [900, 0, 100]),
    banks.HETEROGENEOUS_LEARNED: (50, 0.96, 4, 2, [400, 200, 400]),
    banks.SCRATCH: (50, 0.96, 4, 2, [900, 0, 100]),
}
PUBLISHED, CONTROLS = "published-codes", "codes"
SUBSETS = [change.table for change in evidence.CHANGES]
SUBSETS += [evidence.EARLY_CROPS, evidence.CONVERGED_CROPS, evidence.FINE_GRID]


def code_rows(images, changed, changes):
    rows = Rows()
    for name, values in AS_CLAIMED.items():
        figures = dict(zip(COLUMNS, values, strict=True))
        figures |= {"distance": 0.1, "gaussian_distance": 0.2}
        figures |= {"follows_label": 0.3, "follows_fit": 0.3}
        figures["pruned_psnr"] = [figures["psnr"] + figures["scale"]] * len(CUTOFFS)
        figures |= changes if name == changed else {}
        for image in range(images):
            row = {key: np.multiply(each, 1 + 1e-4 * image) for key, each in figures.items()}
            rows.append({"dictionary": name, "image": image, **row})
    return rows


def constructed(tables=(), changed=None, images=IMAGES, **changes):
    """Records of `AS_CLAIMED`, with `changes` to the dictionary `changed` in these `tables`."""
    sizes = dict.fromkeys(SUBSETS, min(images, SUBSET)) | {PUBLISHED: images, CONTROLS: images}
    codes = {
        table: code_rows(size, changed if table in tables else None, changes)
        for table, size in sizes.items()
    }
    atoms = Rows(
        {"dictionary": name, "orientation_deg": built[0], "bandwidth_deg": built[1]}
        | {"fit_orientation_deg": fit[0], "fit_bandwidth_deg": fit[1], "fit_explained": 0.9}
        for name in AS_CLAIMED
        for built, fit in zip(BUILT, FITTED, strict=True)
    )
    sweep = Rows(
        row | {"psnr": [row["psnr"] - 5, row["psnr"]], "sparseness": [0.99, 0.9]}
        for row in codes[CONTROLS]
    )
    facts = Rows([{"dictionaries": list(AS_CLAIMED), "cutoffs": CUTOFFS, "good_fit": 0.5}])
    shared = {"study": facts, "atoms": atoms, "published-study": facts, "published-atoms": atoms}
    return Evidence(Records({}, codes | shared | {"sweep": sweep}))


def verdict(found, words):
    (test,) = [test for statement, test in paper_claims().items() if words in statement]
    return judge(test, found).verdict


def test_every_claim_can_be_reproduced_and_none_is_judged_on_three_images():
    for images, expected, holds in ((IMAGES, "reproduced", True), (3, "not judged", None)):
        found = constructed(images=images)
        assert [judge(test, found).verdict for test in paper_claims().values()] == [expected] * 16
        assert [each.holds for each in further_findings(found.controls).values()] == [holds] * 5


@pytest.mark.parametrize(
    ("words", "name", "changes"),
    [
        ("give a higher PSNR", banks.HETEROGENEOUS, {"psnr": 29}),
        ("give sparser codes", banks.HETEROGENEOUS, {"sparseness": 0.89}),
        ("from scratch", banks.SCRATCH, {"psnr": 33}),
        ("raises the PSNR of both", banks.FIXED_LEARNED, {"psnr": 29}),
        ("both banks sparser", banks.HETEROGENEOUS_LEARNED, {"sparseness": 0.91}),
        ("sparser than the fixed", banks.FIXED_LEARNED, {"sparseness": 0.97}),
        ("similar PSNR", banks.FIXED_LEARNED, {"psnr": 50.2}),
        ("cardinal", banks.HETEROGENEOUS_LEARNED, {"usage": [750, 200, 50]}),
        ("widest band", banks.HETEROGENEOUS, {"usage": [100, 899, 1]}),
        ("widest band", banks.HETEROGENEOUS_LEARNED, {"usage": [400, 0, 600]}),
        ("higher PSNR at every cut-off", banks.FIXED, {"pruned_psnr": [30] * 7 + [38]}),
        ("above 0.1", banks.FIXED_LEARNED, {"pruned_psnr": [50, 50, 55] + [50] * 5}),
        ("Dirac-Laplacian describes", banks.SCRATCH, {"distance": 0.3}),
        ("B is larger", banks.FIXED, {"scale": 3}),
        ("A0 is larger", banks.FIXED, {"baseline": 4}),
        ("raises the heterogeneous bank's B", banks.HETEROGENEOUS_LEARNED, {"scale": 1}),
        ("lowers the heterogeneous bank's A0", banks.HETEROGENEOUS_LEARNED, {"baseline": 4}),
    ],
)
def test_each_claim_fails_on_its_own_figure(words, name, changes):
    everywhere = [PUBLISHED, CONTROLS, *SUBSETS]
    assert verdict(constructed(everywhere, name, **changes), words) == "not reproduced"
    assert verdict(constructed([CONTROLS], name, **changes), words).startswith(NOT_ROBUST)


@pytest.mark.parametrize(
    ("failing", "expected"),
    [
        (["unit-norm", evidence.EARLY_CROPS], "reproduced"),
        ([CONTROLS], NOT_ROBUST + "our controls together"),
        ([CONTROLS, "unit-norm"], NOT_ROBUST + "atoms of norm 1"),
        ([CONTROLS, "our-learner"], NOT_ROBUST + "learning the dictionaries anew"),
        (
            [CONTROLS, "unit-norm", "zero-boundary"],
            NOT_ROBUST + "atoms of norm 1, or to a zero boundary",
        ),
        ([PUBLISHED, evidence.CONVERGED_CROPS], NOT_ROBUST + "solving to convergence"),
        ([PUBLISHED], "not reproduced"),
        ([PUBLISHED, evidence.EARLY_CROPS, evidence.CONVERGED_CROPS], "not reproduced"),
    ],
)
def test_a_verdict_names_the_change_that_ends_a_claim(failing, expected):
    found = constructed(failing, banks.HETEROGENEOUS, sparseness=0.89)
    assert verdict(found, "give sparser codes") == expected


@pytest.mark.parametrize(
    ("finding", "table", "name", "changes"),
    [
        (0, evidence.FINE_GRID, banks.FIXED, {"psnr": 36}),
        (1, evidence.FINE_GRID, banks.FIXED, {"sparseness": 0.93}),
        (2, CONTROLS, banks.FIXED, {"psnr": 36}),
        (3, CONTROLS, banks.HETEROGENEOUS, {"follows_label": -0.3}),
        (4, CONTROLS, banks.HETEROGENEOUS_LEARNED, {"follows_fit": -0.3}),
    ],
)
def test_each_further_finding_fails_on_its_own_figure(finding, table, name, changes):
    outcomes = further_findings(constructed([table], name, **changes).controls).values()
    assert [outcome.holds for outcome in outcomes] == [each != finding for each in range(5)]


def test_cutoffs_under_a_tenth_do_not_count_against_the_learned_bank():
    found = constructed([PUBLISHED], banks.FIXED_LEARNED, pruned_psnr=[60, 60] + [50] * 6)
    assert verdict(found, "above 0.1") == "reproduced"


def test_verdicts_follow_the_papers_unpaired_test_and_refute_only_with_its_images():
    for images, expected in ((IMAGES, "not judged: "), (596, "not reproduced")):
        found = constructed([PUBLISHED], banks.HETEROGENEOUS, images, psnr=30.001)
        assert found.published.compare(banks.HETEROGENEOUS, banks.FIXED, "psnr").direction == 1
        assert verdict(found, "give a higher PSNR").startswith(expected)


def test_a_run_with_the_controls_alone_gets_no_verdict():
    tables = constructed().records.tables
    controls = {name: tables[name] for name in ("study", "atoms", CONTROLS)}
    judgements = [judge(test, Evidence(Records({}, controls))) for test in paper_claims().values()]
    assert {(each.verdict, each.controls.holds) for each in judgements} == {("not judged", True)}


def test_the_laplacian_and_its_rival_each_fit_their_own_samples():
    rng = np.random.default_rng(0)
    laplacian, gaussian = rng.laplace(size=5000), rng.normal(size=5000)
    assert fit_dirac_laplacian(laplacian).distance < 0.02 < gaussian_distance(laplacian)
    assert gaussian_distance(gaussian) < 0.02 < fit_dirac_laplacian(gaussian).distance


def test_the_authors_solver_is_sporcos_step_by_step():
    rng = np.random.default_rng(0)
    signal, atoms = rng.standard_normal((12, 14)), rng.standard_normal((6, 4, 4))
    options = ConvBPDN.Options({"MaxMainIter": 30, "RelStopTol": 0})
    theirs = ConvBPDN(np.moveaxis(atoms, 0, -1), signal, 0.01, options, dimK=0).solve()
    ours = admm.iterate(signal, atoms, 0.01, 30)
    np.testing.assert_allclose(np.moveaxis(ours, 0, -1), theirs.squeeze(), atol=1e-8)


def test_a_file_that_is_not_the_authors_dictionary_is_refused(tmp_path):
    np.savez(tmp_path / "small.npz", D=np.ones((8, 8, 16)))
    for name, message in (("small.npz", r"shape \(8, 8, 16\)"), ("lost.npz", "cannot import")):
        with pytest.raises(InputError, match=message):
            banks.published_banks({banks.FIXED_LEARNED: tmp_path / name})


@pytest.mark.filterwarnings("ignore::striate.DuplicateAtomsWarning")
def test_both_protocols_run_and_are_reported_side_by_side(colour_photo, tmp_path, monkeypatch):
    # The figures are those of `compare`, whose tests render them.
    monkeypatch.setattr(
        "striate.plotting.document.save_figure", lambda _, path: write_text(path, "")
    )
    for n in range(6):
        Image.fromarray(colour_photo[35 * n :: 4, 150::4, 1][:20, :20]).save(tmp_path / f"{n}.png")
    (output := tmp_path / "out").mkdir()
    authors = np.moveaxis(Dictionary.load(banks.SCRATCH).atoms, 0, -1)
    np.savez(output / "authors.npz", D=authors, rec=[0])
    tiny = protocol.Protocol(
        learning_steps=1,
        sweep_images=0,
        control_images=1,
        subset_images=1,
        crop=16,
        iterations=20,
        check_images=1,
        tol=0.3,
        check_factor=0.5,
    )
    files = dict.fromkeys(
        [banks.FIXED_LEARNED, banks.HETEROGENEOUS_LEARNED], output / "authors.npz"
    )
    found = Evidence(protocol.reproduce(tmp_path, output, tiny, learned_files=files, workers=1))
    published, controls = found.published, found.controls
    assert sorted(published.images) == [f"{n}.png" for n in range(6)]
    assert sorted(controls.images) == ["1.png", "3.png", "5.png"]
    assert (published.facts["boundary"], controls.facts["boundary"]) == ("periodic", "zero")
    assert published.names == controls.names
    np.testing.assert_array_equal(*(published.values(name, "psnr") for name in files))
    for change in found.changes().values():
        before, after = ([each.values(name, "psnr") for name in each.names] for each in change)
        assert not np.array_equal(before, after)

    page = draw_report(output).read_text()
    for words in ("Stopping at 20 iterations", "(figure 2)", "U = ", "fraction of zeros"):
        assert words in page
    with (output / "tables/claims.csv").open(encoding="utf-8") as file:
        assert len(list(csv.DictReader(file))) == 16
