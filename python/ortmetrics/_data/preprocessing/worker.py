"""A process that prepares images for its parent, until its standard input ends."""

import os
import pickle
import sys

from ortmetrics._data.preprocessing.decoding import pillow


def main() -> None:
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a decoder that prints must not reach the replies
    prepare, most_pixels, takes_truncated = pickle.load(requests)
    pillow().MAX_IMAGE_PIXELS = most_pixels
    pillow("ImageFile").LOAD_TRUNCATED_IMAGES = takes_truncated
    reply = None  # the first says only that it is ready
    try:
        while True:
            pickle.dump(reply, replies, pickle.HIGHEST_PROTOCOL)
            replies.flush()
            reply = prepare(pickle.load(requests))
    except (EOFError, BrokenPipeError):
        os._exit(0)  # without trying to flush again


if __name__ == "__main__":
    main()
