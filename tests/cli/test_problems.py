"""The objective's other options, from files to codes and back."""

import numpy as np
import scipy.ndimage
from PIL import Image

from striate import Code, Dictionary, read_image


def test_grey_atoms_code_the_luma_unless_the_channels_are_named(striate, colour_photo, small_bank):
    small_bank.save("bank.npz")
    Image.fromarray(picture := colour_photo[100:130, 200:236]).save("a.png")
    striate("encode a.png -d bank.npz -o luma")
    striate("encode a.png -d bank.npz -o joint --groups channels --target-error 0.02 --huber 0.1")
    assert Code.load("luma/a.npz").signal_shape == (30, 36)
    assert Code.load("joint/a.npz").to_dense().shape == (len(small_bank), 30, 36, 3)
    striate("decode joint/a.npz -o back.png")
    assert np.std(read_image("back.png") / 255 - picture / 255) < 0.021
    striate("show joint/a.npz -o shown.png")


def test_a_blurred_picture_decodes_as_its_finer_scene(striate, photo):
    psf, scene = np.outer([1, 2, 1], [1, 2, 1]), photo[:40, :48]
    Image.fromarray((60 * psf).astype(np.uint8)).save("psf.png")
    coarse = scipy.ndimage.convolve(scene, psf / 16)[::2, ::2]
    Image.fromarray(np.dstack([coarse, np.full_like(coarse, 200)])).save("a.png", dpi=(50, 50))
    line = "encode a.png -o codes --psf psf.png --step 2 --penalty 0.003"
    striate(line)
    assert "1 reused" in striate(line).out
    assert "reused" not in striate(f"{line} --ridge 0.001").out
    striate("decode codes/a.npz -o back.png")
    striate("show codes/a.npz -o shown.png")
    with Image.open("back.png") as back:
        assert (back.size, back.mode, round(back.info["dpi"][0])) == ((48, 40), "LA", 100)
        error = np.asarray(back, float)[..., 0] - scene
    inner = np.s_[2:, 2:]  # the first samples saw beyond the frame, and are left out
    assert error[inner].std() < 0.8 * (np.kron(coarse, np.ones((2, 2))) - scene)[inner].std()


def test_learning_takes_the_same_options(striate, photo):
    Image.fromarray(photo).save("a.png")
    np.save("weights.npy", 1 + photo / 255)
    line = "learn a.png --random 4x5x5 --steps 3 --workers 1 -o"
    striate(f"{line} plain.npz")
    striate(f"{line} other.npz --groups pairs --background 5 --sample-weights weights.npy")
    assert not np.allclose(Dictionary.load("plain.npz").atoms, Dictionary.load("other.npz").atoms)
    assert "--step needs --psf" in striate(f"{line} none.npz --step 2", status=1).err
