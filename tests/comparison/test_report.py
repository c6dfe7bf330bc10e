import csv
import itertools
import shutil
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

from striate import Dictionary, InputError, compare
from striate.comparison import bands
from striate.comparison.conventions import FAIR
from striate.comparison.report import Report, draw_report
from striate.comparison.tables import Tables
from striate.plotting.document import Plot
from striate.storage.records import load_records


def read_table(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture(scope="module")
def folder(crops, small_bank, tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparison")
    learned = Dictionary(Dictionary.load("natural").atoms[::6])
    dictionaries = {"two scales": small_bank, "=a learned one with a very long name": learned}
    findings = compare(crops, dictionaries, folder, sweep_images=4, workers=1)
    assert findings.report == folder / "report.html"
    return folder


def test_a_users_report_is_paired_and_cites_no_paper(folder):
    page = (folder / "report.html").read_text()
    assert "Wilcoxon" in page
    for words in ("Mann-Whitney", "(figure", "appendix"):
        assert words not in page
    assert read_table(folder / "tables/images.csv")[-1]["dictionary"].startswith("'=a learned")


def test_use_is_broken_down_by_scale(folder):
    rows = read_table(folder / "tables/scales.csv")
    designed = [row for row in rows if row["Dictionary"] == "two scales"]
    assert [(row["Cycles per pixel"], row["Atoms"]) for row in designed] == [
        ("0.15", "8"),
        ("0.35", "8"),
    ]
    shares = [float(row["Share of non-zeros"].split("%")[0]) for row in designed]
    assert sum(shares) == pytest.approx(100, abs=0.2)
    assert "0.125 to 0.25" in [row["Cycles per pixel"] for row in rows]


def shown_texts(figure):
    figure.draw_without_rendering()
    texts = [text for legend in figure.legends for text in legend.findobj(Text)]
    for axes in figure.axes:
        texts.append(axes.title)
        for axis in (axes.xaxis, axes.yaxis) if axes.axison else ():
            low, high = sorted(axis.get_view_interval())
            labels = axis.get_ticklabels(which="both")
            coordinate = 0 if axis is axes.xaxis else 1
            texts += [text for text in labels if low <= text.get_position()[coordinate] <= high]
            texts.append(axis.label)
    return [text for text in texts if text.get_visible() and text.get_text()]


def test_no_labels_collide_or_leave_the_figure(folder):
    sections = Report(Tables(load_records(folder, "compare")), FAIR).sections()
    plots = [item for section in sections for item in section.items if isinstance(item, Plot)]
    assert len(plots) >= 10
    for plot in plots:
        boxes = {text: text.get_window_extent() for text in shown_texts(plot.figure)}
        page = plot.figure.bbox.padded(1)
        for text, box in boxes.items():
            assert page.count_contains(box.corners()) == 4, (plot.name, text)
        for first, second in itertools.combinations(boxes, 2):
            assert not boxes[first].padded(-1).overlaps(boxes[second]), (plot.name, first, second)


@pytest.mark.parametrize("count", [1, 4, 12, 72])
def test_even_use_has_no_ripple_at_the_dictionarys_spacing(count):
    orientations = np.linspace(0, 180, count, endpoint=False).repeat(2)
    density = bands.orientation_density(orientations, np.ones((1, 2 * count)))
    assert_allclose(density, 1 / 180, rtol=1e-3)


def test_the_density_peaks_where_atoms_are_used():
    orientations = np.array([0, 30, 60, 90, 120, 150, np.nan])
    usage = np.array([[1, 1, 9, 1, 1, 1, 50], [0, 0, 0, 0, 0, 0, 5]])
    used, unlabelled = bands.orientation_density(orientations, usage)
    assert bands.DENSITY_ANGLES[used.argmax()] == 60
    assert np.trapezoid(used, bands.DENSITY_ANGLES) == pytest.approx(1)
    assert np.isnan(unlabelled).all()


def test_records_of_the_first_release_are_redrawn_fairly(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/records-1-compare", tmp_path / "old")
    assert "Wilcoxon" in draw_report(tmp_path / "old").read_text()
    row = read_table(tmp_path / "old/tables/images.csv")[0]
    assert float(row["nonzeros_per_pixel"]) == int(row["nnz"]) / 16**2 > 0


@pytest.mark.parametrize("name", ["report.html", "figures/performance.png", "tables/images.csv"])
def test_a_users_own_file_is_never_replaced(crops, small_bank, tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="another folder"):
        compare(crops, [small_bank], tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*.*")] == ["mine"]


def test_fitted_bandwidths_are_grouped_even_if_most_lie_on_one_bound():
    labels = np.concatenate([np.full(50, 2.0), np.linspace(3, 60, 40)])
    assert len(bands.bandwidth_bands(labels)) == 6
