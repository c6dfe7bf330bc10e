"""A table as spreadsheets save it reads as a clean one does, or is refused with the cause."""

import re

import numpy as np
import pandas as pd
import pytest

from striate import InputError, read_recording
from striate.recordings.sheets import find_sheet

VALUES = (1500 * np.random.default_rng(0).standard_normal((2, 400))).round(2)
ROWS = [f"{n / 360:.3f},{a},{b}" for n, (a, b) in enumerate(VALUES.T)]
CLEAN = "\n".join(["time,left (µV),right (µV)", *ROWS]) + "\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
BARE = "\n".join(f"{a},{b}" for a, b in VALUES.T)


def with_times(heading, write):
    rows = (f"{write(n / 360)},{a},{b}" for n, (a, b) in enumerate(VALUES.T))
    return "\n".join([f"{heading},left (µV),right (µV)", *rows])


def read(content, folder, **options):
    (folder / "x.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_recording(folder / "x.csv", **options)


MIDNIGHT = pd.Timestamp("2024-03-01 23:59:59.5")


@pytest.fixture(autouse=True, params=["cell by cell", "by its head"])
def length(request, monkeypatch):
    """Every table is also read as a long one would be."""
    if request.param == "by its head":
        monkeypatch.setattr("striate.recordings.columns._HEAD_LINES", 100)


SAVED = {
    "clean": CLEAN,
    "excel": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "windows": GERMAN.encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "sep line": "sep=;\n" + GERMAN,
    "titles": "Rat 7,,\nGain,200,\n2024-03-01,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace(ROWS[9], ",,\n" + ROWS[9]) + ",,\n\n",
    "empty columns": re.sub(r"(?m)^(.+)$", r",\1,,", CLEAN),
    "quoted commas": re.sub(r"[^;\n]+", r'"\g<0>"', GERMAN).replace(";", ","),
    "thousands": re.sub(r"(\d)(\d{3},)", r"\1.\2", GERMAN),
    "padded": CLEAN.replace(",", " , ").replace("-", "\u2212"),
    "row of units": "\n".join(["Time,left,right", "s,µV,µV", *ROWS]),
    "comments": "# amplifier 3\n# " + CLEAN + "# the end",
    "row numbers": "\n".join(f"{n or ''},{row}" for n, row in enumerate(CLEAN.splitlines())),
    "milliseconds": with_times("Time [ms]", lambda seconds: round(1000 * seconds)),
    "stopwatch": with_times("Elapsed", lambda seconds: f"0:{seconds:06.3f}"),
    "dates": with_times("When", lambda seconds: MIDNIGHT + pd.Timedelta(seconds=seconds)),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_reads_alike_however_it_was_saved(how, tmp_path):
    recording = read(SAVED[how], tmp_path)
    assert (recording.rate, recording.channel_names) == (360, ("left", "right"))
    assert recording.units == ("µV", "µV")
    np.testing.assert_array_equal(recording.values, VALUES)


@pytest.mark.parametrize("text", [BARE, BARE.replace(",", "  "), "0,1\n" + BARE])
def test_a_table_without_names_or_times_takes_a_rate(text, tmp_path):
    np.testing.assert_array_equal(read(text, tmp_path, rate=5).values, VALUES)


@pytest.mark.parametrize("text", [CLEAN, GERMAN, CLEAN.replace(",", "\t")])
def test_only_the_head_of_a_plain_table_is_judged(text, tmp_path, monkeypatch):
    judged = []
    monkeypatch.setattr("striate.recordings.columns._HEAD_LINES", 100)
    monkeypatch.setattr(
        "striate.recordings.columns.find_sheet",
        lambda lines, decimal: judged.append(len(lines)) or find_sheet(lines, decimal),
    )
    np.testing.assert_array_equal(read(text, tmp_path).values, VALUES)
    assert judged == [100]


def test_one_column_with_decimal_commas_is_not_two(tmp_path):
    column = "\n".join(f"{value:.2f}".replace(".", ",") for value in VALUES[0])
    for text in (column, "ECG\n" + column):
        np.testing.assert_array_equal(read(text, tmp_path, rate=5).values, VALUES[:1])
    assert read("a,b\n3,25\n4,75", tmp_path, rate=5).channels == 2
    assert read("3,25\n4,75", tmp_path, rate=5, decimal=",").channels == 1


def test_a_channel_that_is_only_named_like_a_time_is_kept(tmp_path):
    recording = read(CLEAN.replace("left (µV),right (µV)", "T,dwell time (ms)"), tmp_path)
    assert (recording.rate, recording.channel_names) == (360, ("T", "dwell time"))
    np.testing.assert_array_equal(recording.values, VALUES)


def test_empty_cells_are_missing_and_text_is_left_out(tmp_path):
    recording = read("a,b,note\n1,5,\n2,NA,blink\n4,7,\n3,,\n", tmp_path, rate=5)
    np.testing.assert_array_equal(recording.values, [[1, 2, 4, 3], [5, np.nan, 7, np.nan]])
    assert recording.left_out == ("note",)
    np.testing.assert_array_equal(read("a\nNaN\n1\n2\n3", tmp_path, rate=5), [[np.nan, 1, 2, 3]])


@pytest.mark.parametrize(
    ("text", "rate", "cause"),
    [
        (BARE, None, "no column of times; give the rate"),
        (with_times("time", lambda seconds: round(1440 * seconds)), None, "times have no unit"),
        (CLEAN.replace(ROWS[9] + "\n", ""), None, "do not rise evenly at line 11"),
        (CLEAN + "Total,1.5,2.5", None, "line 402 has 'Total'"),
        (CLEAN.replace(ROWS[9], "0.025,#DIV/0!,1"), None, "line 11 has '#DIV/0!'"),
        (CLEAN.replace(ROWS[0], "0,#DIV/0!,1"), None, "line 2 has '#DIV/0!'"),
        (CLEAN.replace(ROWS[300] + "\n", ""), None, "do not rise evenly at line 302"),
        (CLEAN.replace(ROWS[300], "0.833,#DIV/0!,1"), None, "line 302 has '#DIV/0!'"),
        (BARE.replace(ROWS[300][6:], ","), 5, "line 301 is empty"),
        ("a,b\n1,2\n,\n3,4\n5,6\n7,8", 5, "line 3 is empty"),
        ("a;b\n1,234;5\n7;2,345", 5, "give the decimal mark"),
        ("3,25\n4,75", 5, "decimal comma, or two whole ones"),
        ("1.5,2.5,3.5", 5, "only one row"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(text, rate, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(text, tmp_path, rate=rate)
