"""Draw the shipped sample: a motorway seen through a pinhole camera, with three vehicles and a line of trees."""

from pathlib import Path

import cv2
import numpy as np

HEIGHT, WIDTH, HORIZON, FOCAL, CAMERA_HEIGHT = 540, 960, 260, 700, 1.4
rng = np.random.default_rng(0)


def texture(cell: int) -> np.ndarray:
    coarse = rng.standard_normal((HEIGHT // cell + 2, WIDTH // cell + 2))
    return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def paint(where: np.ndarray, bgr: tuple[int, int, int], shade: np.ndarray) -> None:
    image[where] = (np.array(bgr) * (1 + shade[..., None]))[where]


def vehicle(side: float, distance: float, width: float, height: float, bgr: tuple[int, int, int]) -> None:
    def box(left: float, right: float, low: float, high: float, colour: tuple[int, int, int]) -> None:
        scale = FOCAL / distance
        xs = [round(WIDTH / 2 + (side + u * width) * scale) for u in (left, right)]
        ys = [round(HORIZON + (CAMERA_HEIGHT - v * height) * scale) for v in (low, high)]
        cv2.rectangle(image, (xs[0], ys[0]), (xs[1], ys[1]), colour, -1)

    box(-0.55, 0.55, -0.04, 0.16, (30, 28, 28))
    box(-0.5, 0.5, 0.16, 0.64, bgr)
    box(-0.42, 0.42, 0.64, 1, bgr)
    box(-0.36, 0.36, 0.67, 0.94, (70, 55, 45))
    box(-0.14, 0.14, 0.26, 0.35, (225, 235, 235))
    for left in (-0.48, 0.3):
        box(left, left + 0.18, 0.46, 0.56, (25, 25, 200))


row, column = np.mgrid[:HEIGHT, :WIDTH]
ahead = FOCAL * CAMERA_HEIGHT / np.maximum(row - HORIZON, 0.5)
across = (column - WIDTH / 2) * ahead / FOCAL
ground = row > HORIZON
glow = np.clip(row / HORIZON + 0.16 * texture(90) + 0.05 * texture(25), 0, 1.2)[..., None]
image = np.array([215, 150, 90]) * (1 - glow) + np.array([240, 228, 215]) * glow
treetops = HORIZON - 6 - np.abs(column - WIDTH / 2) * 0.17 + 7 * texture(22) + 3 * texture(5)
paint(row > treetops, (45, 85, 50), 0.2 * texture(9) + 0.2 * texture(3))
paint(ground, (65, 130, 110), 0.08 * texture(14) + 0.12 * texture(2))
paint(ground & (np.abs(across) < 6.4), (104, 100, 98), 0.04 * texture(40) + 0.06 * texture(2))
dashes = (np.abs(np.abs(across) - 1.8) < 0.08) & (ahead % 9 > 4) & (ahead % 9 < 7)
paint(ground & (dashes | (np.abs(np.abs(across) - 5.4) < 0.1)), (232, 235, 235), 0.03 * texture(2))
vehicle(0.2, 32, 2.4, 3.2, (215, 215, 220))
vehicle(-3.6, 17, 1.8, 1.5, (150, 80, 30))
vehicle(3.5, 10, 1.8, 1.45, (45, 40, 150))
target = Path(__file__).parent.parent / "tt_sceneseg" / "samples" / "highway_normal_1.png"
cv2.imwrite(str(target), np.clip(image, 0, 255).astype(np.uint8), [cv2.IMWRITE_PNG_COMPRESSION, 9])
