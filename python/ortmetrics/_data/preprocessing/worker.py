"""A process that prepares images for its parent, until its standard input ends."""

import os
import pickle
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ortmetrics._data.preprocessing.decoding import pillow
from ortmetrics._data.preprocessing.preparer import Outcome, Preparer


class Setup(NamedTuple):
    preparer: Preparer
    shared_file: int  # a descriptor
    position_at: int  # the offset of a byte there, which tells how far a request has come
    most_pixels: int | None
    takes_truncated: bool


class Request(NamedTuple):
    sources: list[bytes | Path]
    shape: tuple[int, ...]  # of each image's place
    offset: int | None  # of the first place in the shared file, if they are there


def serve() -> None:
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a decoder that prints must not reach the replies
    setup: Setup = pickle.load(requests)
    pillow().MAX_IMAGE_PIXELS = setup.most_pixels
    pillow("ImageFile").LOAD_TRUNCATED_IMAGES = setup.takes_truncated
    reply: list[Outcome] = []  # the first says only that it is ready
    try:
        while True:
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
            reply = _outcomes(setup, pickle.load(requests))
    except (EOFError, BrokenPipeError):
        os._exit(0)  # without trying to flush again


def _outcomes(setup: Setup, request: Request) -> list[Outcome]:
    """It writes to the file, as a mapping of its own would fault on each page."""
    outcomes = []
    for position, source in enumerate(request.sources):
        os.pwrite(setup.shared_file, bytes([position]), setup.position_at)
        place = np.empty(request.shape, setup.preparer.dtype)
        outcome = setup.preparer.fill(place, source)
        if outcome is None and request.offset is None:
            outcome = place
        elif outcome is None and request.offset is not None:
            offset = request.offset + position * place.nbytes
            if os.pwrite(setup.shared_file, place.view(np.uint8).data, offset) < place.nbytes:
                outcome = place
        outcomes.append(outcome)
    return outcomes
