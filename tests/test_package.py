import subprocess
import sys

import striate


def test_the_public_names():
    assert sorted(striate.__all__) == [
        "Code",
        "ContrastNormalisation",
        "ConvergenceWarning",
        "Dictionary",
        "HighPass",
        "InputError",
        "denoise",
        "encode",
        "encode_files",
        "encode_many",
        "inpaint",
        "learn_dictionary",
        "log_gabor",
        "max_penalty",
        "random_dictionary",
        "read_image",
    ]
    assert all(callable(getattr(striate, name)) for name in striate.__all__)


def test_importing_and_help_load_nothing_heavy():
    printed = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "striate", "--help"], capture_output=True, text=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in printed.stderr.splitlines()}
    assert "encode" in printed.stdout
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "torch", "matplotlib"}
