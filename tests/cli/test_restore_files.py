"""`denoise` and `inpaint` on folders, and beside users' other files."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from striate import read_image

torch = pytest.importorskip("torch")


@pytest.fixture
def noisy(photo):
    noise = 15 * np.random.default_rng(0).standard_normal(photo.shape)
    return (photo + noise).clip(0, 255).astype(np.uint8)


@pytest.fixture
def folder(striate, noisy):
    Path("in/deep").mkdir(parents=True)
    for number, name in enumerate(["a.png", "a.jpg", "deep/b.gif"]):
        Image.fromarray(noisy[number:]).save(f"in/{name}")


def visible(folder):
    paths = Path(folder).rglob("*")
    return sorted(
        path.relative_to(folder).as_posix()
        for path in paths
        if path.is_file() and ".striate" not in path.parts
    )


def counts(printed):
    return json.loads(printed.out)["counts"]


def test_a_folder_is_restored_as_its_files_are_and_resumes(striate, folder, noisy):
    Path("in/bad.png").touch()
    assert "bad.png is empty" in striate("denoise in -o out", status=1).err
    assert visible("out") == [
        *("a.jpg", "a.jpg-std.tif", "a.png", "a.png-std.tif"),
        *("deep/b-std.tif", "deep/b.tif", "summary.csv"),
    ]
    with Path("out/summary.csv").open() as stream:
        rows = {row["input"]: row for row in csv.DictReader(stream)}
    alone = json.loads(striate("denoise in/a.png -o alone.png --no-picture --json").out)
    assert float(rows["in/a.png"]["sigma"]) == alone["sigma"]
    np.testing.assert_array_equal(read_image("out/a.png"), read_image("alone.png"))

    Path("in/bad.png").unlink()
    assert counts(striate("denoise in -o out --json")) == {"reused": 3}
    Path("out/deep/b-std.tif").unlink()
    Image.fromarray(noisy.T).save("in/a.png")
    assert counts(striate("denoise in -o out --json")) == {"reused": 1, "restored": 2}
    assert counts(striate("denoise in -o out --sigma 9 --json")) == {"restored": 3}


def test_a_folders_results_replace_nothing_else(striate, folder):
    Path("out").mkdir()
    Path("out/a.png").write_text("mine")
    assert "not overwritten" in striate("denoise in -o out", status=1).err
    assert (Path("out/a.png").read_text(), Path("out/a.jpg").exists()) == ("mine", True)
    assert "never overwritten" in striate("denoise in -o in", status=1).err
    assert "give a folder" in striate("denoise in -o clean.png", status=1).err


@pytest.mark.parametrize("name", ["mine-std.tif", "mine-picture.png"])
def test_an_unrelated_companion_is_kept_and_nothing_is_written(striate, folder, name):
    Path(name).write_text("mine")
    assert f"{name} is not known to be" in striate("denoise in/a.png -o mine.png", status=1).err
    assert (Path(name).read_text(), Path("mine.png").exists()) == ("mine", False)


def test_companions_go_with_the_output_that_the_user_replaces(striate, folder):
    striate("denoise in/a.png -o mine.png --no-picture")
    striate("denoise in/a.jpg -o mine.png --no-picture")
    assert read_image("mine-std.tif").shape == read_image("in/a.jpg").shape
    assert "another input" in striate("denoise in/a.png -o mine.tif --no-picture", status=1).err


def test_a_file_that_exhausts_the_gpu_fails_alone(striate, folder, noisy, monkeypatch):
    from striate.restoration import files

    def restore_small(image, *arguments, restore=files.restore, **options):
        if image.shape == noisy.shape:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return restore(image, *arguments, **options)

    monkeypatch.setattr(files, "restore", restore_small)
    printed = striate("denoise in -o out --json", status=1)
    assert counts(printed) == {"restored": 2, "failed": 1}
    assert printed.err.startswith("error: in/a.png: out of memory; use")


def test_twelve_bits_alpha_and_calibration_come_back(striate, noisy):
    deep = np.dstack([noisy * np.uint16(16), noisy * np.uint16(257)])
    tifffile.imwrite(
        "a.tif", deep, photometric="minisblack", extrasamples=["unassalpha"], resolution=(9, 9)
    )
    striate("denoise a.tif -o clean.tif --no-picture")
    with tifffile.TiffFile("clean.tif") as file, tifffile.TiffFile("clean-std.tif") as errors:
        np.testing.assert_array_equal(file.asarray()[..., 1], deep[..., 1], strict=True)
        assert file.pages.first.compression == tifffile.COMPRESSION.NONE
        assert file.pages.first.resolution == errors.pages.first.resolution == (9, 9)
    assert "its alpha" in striate("denoise a.tif -o clean.jpg --no-picture").err
    assert read_image("clean.jpg").mean() == pytest.approx(noisy.mean(), rel=0.03)


def test_torch_keeps_to_a_containers_quota(striate, folder, monkeypatch):
    limits = []
    monkeypatch.setattr("loky.cpu_count", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(torch, "set_num_threads", limits.append)
    striate("denoise in/a.png -o clean.png --no-picture")
    assert limits[0] == 2


@pytest.fixture
def stack(striate, colour_photo):
    """The truth, `(Z, C, Y, X)`. a.tif and b.tif are exposures whose second channel is noisier."""
    photo = colour_photo[60:188, 160:288, 1]
    truth = np.stack([photo, photo[::-1], photo[:, ::-1], photo[::-1, ::-1]]) * 10.0 + 600
    truth = truth.reshape(2, 2, *photo.shape)
    facts = {"axes": "ZCYX", "spacing": 1.5, "unit": "um"}
    for seed, name in enumerate(("a.tif", "b.tif")):
        noisy = np.random.default_rng(seed).normal(truth, [[[60]], [[150]]]).clip(0, 4095)
        tifffile.imwrite(name, np.uint16(noisy), imagej=True, resolution=(4, 4), metadata=facts)
    return truth


def test_a_stack_has_one_noise_for_each_channel_and_keeps_its_calibration(striate, stack):
    facts = json.loads(striate("denoise a.tif -o clean.tif --json").out)
    assert [noise["sigma"] for noise in facts["noise"]] == pytest.approx([60, 150], rel=0.3)
    for name in ("clean.tif", "clean-std.tif"):
        with tifffile.TiffFile(name) as file:
            assert (file.series[0].axes, file.pages.first.resolution) == ("ZCYX", (4, 4))
            assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (1.5, "um")
    before, after = (
        np.std(read_image(name) - stack, axis=(2, 3)) for name in ("a.tif", "clean.tif")
    )
    assert (after < before).all()
    assert read_image("clean-picture.png").std() > 0

    np.save("a.npy", read_image("a.tif"))
    assert "name its axes" in striate("denoise a.npy -o same.tif", status=1).err
    assert "channel 2: " in striate("denoise a.npy --axes ZCYX -o same.tif --no-picture").out
    np.testing.assert_array_equal(read_image("same.tif"), read_image("clean.tif"))
    assert "write .tif or .npy" in striate("denoise a.tif -o flat.png", status=1).err


def test_each_channel_may_have_its_own_mask_and_noise_goes_on_request(striate, stack):
    known = np.random.default_rng(0).random(stack.shape[1:]) > [[[0.1]], [[0.3]]]
    tifffile.imwrite("known.tif", np.uint8(255 * known), imagej=True)
    line = "inpaint a.tif -o filled.tif --no-picture --json --mask"
    assert "length 1 where it does not vary" in striate(f"{line} known.tif", status=1).err
    np.save("known.npy", known[None])
    assert json.loads(striate(f"{line} known.npy").out)["filled"] == pytest.approx(0.2, abs=0.01)
    given = read_image("a.tif")[:, known]
    np.testing.assert_array_equal(read_image("filled.tif")[:, known], given)
    assert json.loads(striate(f"{line} known.npy --sigma auto").out)["sigma"] > 50
    truth = stack[:, known]
    assert np.std(read_image("filled.tif")[:, known] - truth) < np.std(given - truth)
    assert "a number or auto" in striate(f"{line} known.npy --sigma some", status=1).err


def test_two_exposures_measure_the_error_and_correct_later_bars(striate, stack):
    found = json.loads(striate("calibrate a.tif b.tif --sigma 20 -o bars.npz --json").out)
    assert found["verdict"] == "too narrow"
    striate("denoise a.tif -o out --sigma 20")
    error = np.sqrt(np.mean((read_image("out/a.tif") - stack) ** 2))
    assert found["error"] == pytest.approx(error, rel=0.1)
    printed = striate("denoise a.tif -o out --sigma 20 --calibration bars.npz --json")
    assert counts(printed) == {"restored": 1}
    assert np.sqrt(np.mean(read_image("out/a-std.tif") ** 2)) == pytest.approx(error, rel=0.15)
    assert "missing.npz" in striate("denoise a.tif -o out --calibration missing.npz", 1).err


def test_idle_threads_are_told_not_to_spin_before_torch_loads(folder, monkeypatch):
    monkeypatch.delenv("OMP_WAIT_POLICY")
    monkeypatch.setenv("OMP_DISPLAY_ENV", "VERBOSE")
    command = [
        sys.executable,
        "-m",
        "striate",
        "denoise",
        "in/a.png",
        "-o",
        "a.png",
        "--no-picture",
    ]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"(?:GOMP_SPINCOUNT|KMP_BLOCKTIME) ?= ?'(\d+)", printed)) == {"0"}


def test_a_refused_output_is_called_by_its_own_name(striate, noisy):
    tifffile.imwrite("floats.tif", noisy[:32, :32].astype(np.float32))
    printed = striate("denoise floats.tif --sigma 15 -o clean.png", status=1).err
    assert f"cannot write {Path('clean.png').absolute()}: values from" in printed
    assert [path.name for path in Path().iterdir()] == ["floats.tif"]


@pytest.mark.parametrize("line", ["denoise typo.png -o out.png", "denoise . -o out"])
def test_a_missing_input_is_reported_before_torch_loads(striate, monkeypatch, line):
    monkeypatch.setattr("striate.cli.options.limit_torch", pytest.fail)
    assert striate(line, status=1).err.startswith(("error: typo.png: No such", "error: . holds no"))
