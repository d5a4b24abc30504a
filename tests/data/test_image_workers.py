"""Images that other processes decode: the same pixels, clear errors, and no process left behind."""

import mmap
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image, ImageFile

import ortmetrics as om
from ortmetrics._data import arranging
from ortmetrics._data.images import loader
from ortmetrics._data.preprocessing import shared_memory, workers
from support.images import fed, mean_model
from support.models import counts, save

MODEL = mean_model("N, 3, 8, 8")
STEPS = om.Preprocessing(resize=12, crop=8, mean=(0.4, 0.5, 0.6), std=(0.2, 0.3, 0.4))
# A user's script, with no __main__ guard. It waits for good on a pipe that is named as an image.
SCRIPT = """
import signal, sys
import ortmetrics as om
from ortmetrics._data.images import loader

loader.IMAGES_BEFORE_PROCESSES = loader.FEWEST_CORES_FOR_PROCESSES = 1
loader.cores = lambda: 2
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
print("started", flush=True)
try:
    om.evaluate(*sys.argv[1:], "top1", batch_size=8, preprocessing=om.Preprocessing(crop=8))
except (om.Error, om.Interrupted) as error:
    print(type(error).__name__, error)
"""


@pytest.fixture
def folder(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(30):
        (path := tmp_path / "images" / str(number % 3) / f"{number:02}.jpg").parent.mkdir(
            parents=True, exist_ok=True
        )
        Image.fromarray(rng.integers(256, size=(20 + number, 30, 3), dtype="u1")).save(path)
    return tmp_path / "images"


@pytest.fixture
def in_processes(monkeypatch):
    monkeypatch.setattr(loader, "IMAGES_BEFORE_PROCESSES", 3)
    monkeypatch.setattr(loader, "FEWEST_CORES_FOR_PROCESSES", 1)
    monkeypatch.setattr(loader, "cores", lambda: 2)


def workers_of(parent):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            is_child = f"PPid:\t{parent}\n" in (process / "status").read_text()
            if is_child and b"preprocessing.worker" in (process / "cmdline").read_bytes():
                found.append(int(process.name))
        except OSError:
            continue
    return found


def is_running(process):
    try:
        return "zombie" not in Path(f"/proc/{process}/status").read_text()
    except OSError:
        return False


def eventually(condition):
    for _ in range(1200):
        if result := condition():
            return result
        time.sleep(0.05)
    raise TimeoutError


@pytest.mark.parametrize("order", ["RGB", "BGR"])
def test_the_pixels_are_pillows(folder, in_processes, monkeypatch, order):
    asked, ask = [], workers._Worker.ask
    monkeypatch.setattr(
        workers._Worker, "ask", lambda *given: asked.append(ask(*given)) or asked[-1]
    )
    steps = om.Preprocessing(**STEPS.given, channel_order=order)
    pixels = np.stack([steps.planes_or_problem(path, 3) for path in sorted(folder.glob("*/*"))])
    np.testing.assert_array_equal(
        fed(MODEL, folder, preprocessing=steps),
        steps.normalized(pixels),
    )
    assert asked and not any(map(any, asked))  # none came through a pipe


@pytest.mark.parametrize("room", [4 * mmap.PAGESIZE, 1 << 20, -1])
@pytest.mark.parametrize("dims", ["N, 3, 8, 8", "4, 3, 8, 8", "N, 8, 8, 3", "N, 3, H, W"])
def test_batches_keep_their_own_pixels(folder, in_processes, monkeypatch, room, dims):
    """With too little shared memory, with enough, and with none."""
    model = mean_model(dims)
    options = {"preprocessing": STEPS, "scores": "logits", "batch_size": 4}
    if "H" in dims:  # each of its own size
        options |= {"preprocessing": om.Preprocessing(resize=12), "batch_size": 1}
    monkeypatch.setattr(shared_memory, "_BYTES", room)
    monkeypatch.setattr(arranging, "_IMAGE_BYTES_AHEAD", 5000)
    found = om.evaluate(model, folder, "nll", **options)
    monkeypatch.setattr(loader, "FEWEST_CORES_FOR_PROCESSES", 99)
    assert found == om.evaluate(model, folder, "nll", **options)


def test_shared_memory_is_reused_only_after_its_last_view():
    memory, form = shared_memory.SharedMemory(), ((4, 3), np.dtype("f4"))
    view = memory.take(*form)[1:].T
    assert memory.offset_of(memory.take(*form)) > memory.offset_of(view)
    del view
    assert memory.offset_of(memory.take(*form)) == 0
    memory.close()


def test_pillows_settings_reach_the_workers(folder, in_processes, monkeypatch):
    last = folder / "2" / "29.jpg"
    last.write_bytes(last.read_bytes()[:-200])
    with pytest.raises(om.DataError, match="29.jpg.*truncated") as failure:
        om.evaluate(MODEL, folder, "top1", preprocessing=STEPS)
    assert failure and not workers_of(os.getpid())
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert counts(om.evaluate(MODEL, folder, "top1", preprocessing=STEPS))[1] == 30
    assert not workers_of(os.getpid())


@pytest.mark.parametrize(
    "program", ["/usr/bin/an-application", "/absent/python", "python-that-fails"]
)
def test_threads_do_the_work_where_no_process_starts(
    folder, in_processes, monkeypatch, tmp_path, program
):
    expected = om.evaluate(MODEL, folder, "nll", preprocessing=STEPS, scores="logits")
    (tmp_path / "python-that-fails").symlink_to("/bin/false")
    monkeypatch.setattr(sys, "executable", str(tmp_path / program))
    assert om.evaluate(MODEL, folder, "nll", preprocessing=STEPS, scores="logits") == expected


def test_ctrl_c_as_workers_start_leaves_none(folder, in_processes, monkeypatch):
    start, started = workers._start, []

    def interrupted_start(shared_file):
        started.append(process := start(shared_file))
        if len(started) == 1:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.2)
        return process

    monkeypatch.setattr(workers, "_start", interrupted_start)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(om.Interrupted):
            om.evaluate(MODEL, folder, "top1", preprocessing=STEPS)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert started and all(process.returncode is not None for process in started)


def test_bytes_that_are_no_image_are_named():
    data = pa.table({"image": [{"bytes": b"text", "path": "cat.jpg"}], "label": [0]})
    with pytest.raises(om.DataError, match="cannot read 'cat.jpg': it is damaged, or none of BMP"):
        om.evaluate(MODEL, data, "top1", preprocessing=STEPS)


@pytest.fixture
def stuck(folder, tmp_path):
    """The script, with a worker that waits on the last image, and all of its workers."""
    os.mkfifo(pipe := folder / "2" / "stuck.jpg")
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", save(MODEL, tmp_path), folder]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as script:
        with pipe.open("wb") as held:  # which returns once a worker has opened it
            yield script, workers_of(script.pid), held
        script.kill()


def test_a_worker_that_dies_names_its_file(stuck):
    script, children, held = stuck

    def readers():
        return [
            c
            for c in children
            if Path(held.name) in map(Path.resolve, Path(f"/proc/{c}/fd").iterdir())
        ]

    os.kill(eventually(readers)[0], signal.SIGKILL)
    started, error = script.communicate(timeout=60)[0].splitlines()
    assert started == "started" and "stuck.jpg' died (Killed)" in error
    assert not any(map(is_running, children))


def test_ctrl_c_leaves_no_process(stuck):
    script, children, _ = stuck
    script.send_signal(signal.SIGINT)
    script.communicate(timeout=60)
    assert children and not any(map(is_running, children))


def test_workers_end_with_a_parent_that_is_killed(stuck):
    script, children, held = stuck
    script.kill()
    held.close()
    assert children and eventually(lambda: not any(map(is_running, children)))
