import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from striate import Code, Dictionary, encode


def read(path):
    with Path(path).open(encoding="utf-8", newline="") as stream:
        header, *rows = csv.reader(stream)
    return dict(zip(header, zip(*rows, strict=True) if rows else [()] * len(header), strict=True))


@pytest.fixture
def code(striate, photo):
    code = encode(photo[:32, :32], "natural", tol=0.1)
    code.save("code.npz")
    return code


def test_the_file_holds_the_table(striate, code):
    assert f"{code.nnz:,} rows from 1 code\n" in striate("table code.npz -o edges.csv").out
    written, table = read("edges.csv"), code.to_table()
    assert list(written) == ["file", *table]
    assert "" in written["bandwidth_deg"]
    for name, column in table.items():
        values = np.array([cell or "nan" for cell in written[name]], column.dtype)
        np.testing.assert_allclose(values, column, rtol=1e-11)
    assert "in place of the file" in striate("table code.npz -o edges.csv --prune 99").out
    assert read("edges.csv") == dict.fromkeys(written, ())


def test_a_folder_gives_one_table_whose_names_stay_text(striate, code):
    code.save("=codes/1+1.npz")
    code.prune(0.2).save("=codes/deeper/é, b.npz")
    Path("=codes/broken.npz").write_text("no")
    encode([0, 1, 0], Dictionary([[1.0]]), penalty=0.1).save("=codes/trace.npz")
    result = striate("table =codes -o edges.csv --json", status=1)
    assert "broken.npz" in result.err
    assert "trace.npz has other axes" in result.err
    files = read("edges.csv")["file"]
    assert set(files) == {"./=codes/1+1.npz", "./=codes/deeper/é, b.npz"}
    assert json.loads(result.out)["rows"] == len(files) == code.nnz + code.prune(0.2).nnz


def test_a_stack_is_coded_first_and_keeps_its_orientations(striate):
    lines = np.zeros((2, 32, 32), np.uint8)
    lines[0, 16], lines[1, :, 16] = 255, 255
    Image.fromarray(lines[0]).save(
        "s.tif", save_all=True, append_images=[Image.fromarray(lines[1])]
    )
    striate("dictionary build --orientations 4 --bandwidths 20 -o gabors.npz")
    striate("table s.tif -d gabors.npz --penalty 1 -o edges.csv")
    table = read("edges.csv")
    assert set(zip(table["z"], table["orientation_deg"], strict=True)) == {("0", "0"), ("1", "90")}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("code.npz -o code.npz", "also an input"),
        ("code.npz -o notes.txt", "ends in .csv"),
        ("code.npz --penalty 1 -o old.csv", "coded already"),
        ("lost.npz gone.npz -o old.csv", "no input could be used"),
        ("empty -o old.csv", "holds no codes"),
    ],
)
def test_a_refusal_leaves_every_file_as_it_was(striate, code, line, message):
    Path("empty").mkdir()
    Path("old.csv").write_text("mine")
    assert message in striate(f"table {line}", status=1).err
    assert sorted(path.name for path in Path().iterdir()) == ["code.npz", "empty", "old.csv"]
    assert (Path("old.csv").read_text(), Code.load("code.npz").nnz) == ("mine", code.nnz)


def test_a_folder_is_searched_through_links_and_each_code_is_listed_once(striate, code):
    code.save("codes/a.npz")
    code.save("codes/.trash/a.npz")
    code.save("elsewhere/b.npz")
    Path("codes/linked").symlink_to(Path("elsewhere").absolute())
    assert "missing.npz" in striate("table codes codes/a.npz missing.npz -o edges.csv", 1).err
    files = read("edges.csv")["file"]
    assert set(files) == {"codes/a.npz", "codes/linked/b.npz"}
    assert len(files) == 2 * code.nnz
