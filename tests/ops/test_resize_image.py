"""The image reader's own resize must give Pillow's pixels, to the bit."""

import numpy as np
import pytest
from PIL import Image

from ortmetrics._data.images import loader
from ortmetrics._data.preprocessing import resizer as resizing
from ortmetrics._runtime.library import build_info

FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


@pytest.fixture(params=build_info()["simd_supported"].split())
def simd(request, monkeypatch):
    monkeypatch.setenv("ORTMETRICS_SIMD", request.param)
    resizing._session_for.cache_clear()
    yield
    resizing._session_for.cache_clear()


@pytest.mark.parametrize("name", FILTERS)
def test_against_pillow(simd, name):
    rng, resizer = np.random.default_rng(0), loader.resizer_for(name)
    taken = 0
    for case in range(300):
        before, size = (
            tuple(rng.integers(1, most, 2).tolist()) for most in rng.choice([5, 40, 100], 2)
        )
        if case < 3:
            before, size = [((375, 500), (313, 235)), ((64, 64), (64, 64)), ((40, 3000), (7, 9))][
                case
            ]
        pixels = rng.integers(256, size=(*before, 3), dtype="u1")
        image = Image.fromarray(
            pixels if case % 2 else (pixels > 127) * np.uint8(255)
        )  # which overshoots
        (left, right), (top, bottom) = (
            sorted(rng.choice(side + 1, 2, replace=False).tolist()) for side in size
        )
        box = (left, top, right, bottom)
        wanted = np.asarray(image.resize(size, FILTERS[name]).crop(box))
        if (found := resizer.planes(image, size, box)) is not None:
            np.testing.assert_array_equal(found, wanted.transpose(2, 0, 1))
            taken += 1
    assert taken > 150


def test_it_is_used_only_where_it_matches():
    assert all(map(loader.checked_resizer, FILTERS))
    assert not any(map(loader.checked_resizer, ["nearest", "lanczos", "box", "hamming"]))
    resizer = loader.resizer_for("bilinear")
    assert resizer.planes(Image.new("L", (9, 9)), (4, 4), (0, 0, 4, 4)) is None
    assert resizer.planes(Image.new("RGB", (9, 9)), (4, 4), (-1, 0, 4, 4)) is None


@pytest.mark.parametrize(
    "side", [[4, 1, 4], [4, -1, 2], [4, 0, 0], [0, 0, 1], [2**62, 0, 1], [4, 2**63 - 1, 2]]
)
def test_a_crop_outside_the_image_is_refused(side):
    session = resizing._session_for(loader.resizer_for("bicubic"))
    with pytest.raises(Exception, match="cannot resize 9 pixels"):
        session.run(
            None, {"pixels": np.zeros((9, 9, 4), "u1"), "frame": np.array([[4, 0, 4], side])}
        )
