import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import IFD, Base
from scipy.ndimage import gaussian_filter

from striate import deblur, read_image

pytest.importorskip("torch")


@pytest.fixture
def crop(photo):
    return photo[15:55, 15:63]


def test_deblur_takes_a_width_or_a_file_and_matches_python(striate, crop):
    image = gaussian_filter(crop, 1.5)
    Image.fromarray(image).save("soft.png")
    tifffile.imwrite("psf.tif", gaussian_filter(np.pad([[4000.0]], 6), 1.5))
    expected = deblur(image, 1.5)
    for psf in ("1.5", "psf.tif"):
        facts = json.loads(striate(f"deblur soft.png --psf {psf} -o sharp.png --json").out)
        assert facts["sigma"] == pytest.approx(255 * expected.sigma)
        np.testing.assert_allclose(read_image("sharp.png"), 255 * expected.mean.clip(0, 1), atol=1)
        np.testing.assert_allclose(read_image("sharp-std.tif"), 255 * expected.std, rtol=0.02)
    assert read_image("sharp-picture.png").std() > 0
    assert "never overwritten" in striate("deblur soft.png --psf psf.tif -o psf.tif", 1).err


def test_a_folder_resumes_only_with_the_same_psf_and_passes_a_small_file(striate, crop):
    Path("in").mkdir()
    Image.fromarray(crop).save("in/a.png")
    Image.fromarray(crop[:5]).save("in/b.png")
    for width, status in ((1, "restored"), (1, "reused"), (1.2, "restored")):
        striate(f"deblur in --psf {width} --sigma 1 -o out", 1)
        first, second = Path("out/summary.csv").read_text().splitlines()[1:]
        assert status in first
        assert "larger than the image" in second


def test_peaks_are_kept_if_the_type_holds_them_and_named_if_not(striate):
    spot = gaussian_filter(np.pad([[1.0]], 20), 2.5)
    spot = spot / spot.max()
    tifffile.imwrite("deep.tif", np.rint(1000 * spot).astype(np.uint16))
    Image.fromarray(np.rint(250 * spot).astype(np.uint8)).save("shallow.png")
    assert "peaks" not in striate("deblur deep.tif --psf 2 -o a.tif --no-picture").err
    assert read_image("a.tif").max() > 1500
    assert "cut at 255" in striate("deblur shallow.png --psf 2 -o b.png --no-picture").err


def test_upscale_keeps_alpha_and_the_size_in_print(striate, colour_photo):
    pixels = np.dstack([colour_photo[60:84, 170:200], np.full((24, 30), 255, np.uint8)])
    pixels[:, :10, 3] = 0
    exif = Image.Exif()
    exif[Base.XResolution], exif[Base.Artist] = 100.0, "A camera"
    exif.get_ifd(IFD.Exif)[Base.ExifImageWidth] = 30
    Image.fromarray(pixels).save("small.png", dpi=(100, 100), exif=exif)
    striate("upscale small.png --factor 3 -o large.png")
    with Image.open("large.png") as large:
        assert (large.size, round(large.info["dpi"][0])) == ((90, 72), 300)
        alpha, tags = np.asarray(large)[..., 3], large.getexif()
    assert (alpha[:, :29].max(), alpha[:, 31:].min()) == (0, 255)
    assert (tags[Base.XResolution], tags[Base.Artist]) == (300, "A camera")
    assert tags.get_ifd(IFD.Exif)[Base.ExifImageWidth] == 90
    assert tifffile.imread("large-std.tif").shape == (72, 90, 3)


def test_upscale_keeps_a_stack_and_divides_its_pixel_size(striate, crop):
    stack = np.stack([crop[:16, :24], crop[16:32, :24]]).astype(np.uint16) * 16
    spacing = {"axes": "ZYX", "spacing": 2.0, "unit": "um"}
    tifffile.imwrite("ij.tif", stack, imagej=True, resolution=(4, 4), metadata=spacing)
    sizes = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2.0}
    tifffile.imwrite("in.ome.tif", stack, metadata=sizes)
    striate("upscale ij.tif in.ome.tif --method box --sigma 5 -o out")
    for name in ("ij.tif", "ij-std.tif"):
        with tifffile.TiffFile(f"out/{name}") as file:
            assert (file.series[0].axes, file.series[0].shape) == ("ZYX", (2, 32, 48))
            assert (file.pages[0].resolution, file.imagej_metadata["spacing"]) == ((8, 8), 2)
    with tifffile.TiffFile("out/in.ome.tif") as file:
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        binned = file.asarray().reshape(2, 16, 2, 24, 2).mean((2, 4))
    assert [pixels[name] for name in ("SizeX", "PhysicalSizeX", "PhysicalSizeZ")] == [48, 0.25, 2]
    assert np.abs(binned - stack).mean() < 10


@pytest.mark.parametrize(("raster_type", "shift"), [(1, 0), (2, 0.5)])
def test_an_upscaled_map_stays_in_its_place(striate, crop, raster_type, shift):
    tags = [
        (33550, "d", 3, (30.0, 30.0, 0.0)),
        (33922, "d", 6, (4.0, 0.0, 0.0, 5e5, 4e6, 0.0)),
        (34735, "H", 8, (1, 1, 0, 1, 1025, 0, 1, raster_type)),
    ]
    tifffile.imwrite("map.tif", crop[:16, :16], extratags=tags)
    striate("upscale map.tif --sigma 0 --no-picture -o fine.tif")
    with tifffile.TiffFile("fine.tif") as file:
        found = file.pages[0].tags
        assert found[33550].value == (15, 15, 0)
        assert found[33922].value == (8 + shift, shift, 0, 5e5, 4e6, 0)


def test_train_makes_a_network_for_deblur_which_denoise_refuses(striate, photo, crop):
    Image.fromarray(photo).save("clean.png")
    Image.fromarray(crop).save("crop.png")
    striate("train clean.png --blur --steps 1 --batch 1 -o mine.npz")
    striate("deblur crop.png --psf 1 --model mine.npz --no-picture -o a.png")
    assert read_image("a.png").shape == crop.shape
    assert "deconvolver" in striate("denoise crop.png --model mine.npz -o b.png", 1).err
