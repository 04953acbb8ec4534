"""The host's time for each frame of a 1080p stream, beside that of OpenCV's two resizes alone.

A mere copy stands in for the network. The wait for its replay is left out, since a card does that work, but the
upload and the download are counted. On a simulator those two take the simulator's time, so use `cpu` or a card.
"""

import argparse
import statistics
import time

import cv2
import numpy as np
import torch
from common import opened, print_heading, print_row

from tt_sceneseg.hardware.target import choose_target
from tt_sceneseg.probes.segmenter import CAMERA_SIZE, NETWORK_SIZE, mere_copy
from tt_sceneseg.runtime.frame_trace import FrameTrace
from tt_sceneseg.runtime.streaming import Streamer

ROUNDS = 15
FRAMES = 40
LIMIT = 1.2


def resize_only(frames):
    classes = np.zeros(NETWORK_SIZE[::-1], np.uint8)
    for frame in frames:
        cv2.resize(frame, NETWORK_SIZE, interpolation=cv2.INTER_LINEAR)
        cv2.resize(classes, CAMERA_SIZE, interpolation=cv2.INTER_NEAREST)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="auto")
    target = choose_target(parser.parse_args().backend)
    # So that the thread's own time is all of the time.
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    frames = list(np.random.default_rng(0).integers(0, 256, (FRAMES, *CAMERA_SIZE[::-1], 3), np.uint8))
    with opened(target.name) as backend:
        trace = FrameTrace(backend, mere_copy)
        streamer = Streamer(trace.start, "bgr")

        def stream(frames):
            for _classes in streamer.class_maps(frames):
                pass

        milliseconds = {resize_only: [], stream: []}
        for _ in range(ROUNDS):
            for side, times in milliseconds.items():
                started = time.thread_time()
                side(frames)
                times.append(1e3 * (time.thread_time() - started) / FRAMES)
        trace.close()
    alone, whole = map(statistics.median, milliseconds.values())
    print_heading(["OpenCV's two resizes, ms", "the stream, ms", "ratio"])
    print_row(f"{alone:.2f}", f"{whole:.2f}", f"{whole / alone:.2f}")
    return 0 if whole <= LIMIT * alone else 1


if __name__ == "__main__":
    raise SystemExit(main())
