"""Draws the shipped sample: a motorway seen through a pinhole camera, with three vehicles and a line of trees.

The stand-in weights are scaled on this picture, so a change to it changes them.
"""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

TARGET = Path(__file__).parent.parent / "tt_sceneseg" / "samples" / "highway_normal_1.png"
HEIGHT, WIDTH = 540, 960
HORIZON_ROW = 260
FOCAL_PIXELS = 700
CAMERA_HEIGHT_M = 1.4

ROAD_EDGE_M = 6.4  # these three are to either side of the camera
SOLID_LINE_M = 5.4
DASHED_LINE_M = 1.8

Colour = tuple[int, int, int]  # BGR
SKY = (215, 150, 90)
HAZE = (240, 228, 215)
TREES = (45, 85, 50)
GRASS = (65, 130, 110)
ASPHALT = (104, 100, 98)
MARKINGS = (232, 235, 235)

ROW, COLUMN = np.mgrid[:HEIGHT, :WIDTH]
rng = np.random.default_rng(0)


class Vehicle(NamedTuple):
    """A vehicle seen from behind, in metres."""

    to_the_right: float
    ahead: float
    width: float
    height: float
    colour: Colour


VEHICLES = (  # the farthest first
    Vehicle(to_the_right=0.2, ahead=32, width=2.4, height=3.2, colour=(215, 215, 220)),
    Vehicle(to_the_right=-3.6, ahead=17, width=1.8, height=1.5, colour=(150, 80, 30)),
    Vehicle(to_the_right=3.5, ahead=10, width=1.8, height=1.45, colour=(45, 40, 150)),
)


def texture(grain: int) -> np.ndarray:
    """Return smooth noise whose blobs are about `grain` pixels wide."""
    coarse = rng.standard_normal((HEIGHT // grain + 2, WIDTH // grain + 2))
    return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)


def paint(image: np.ndarray, where: np.ndarray, colour: Colour, shade: np.ndarray) -> None:
    """Paint some pixels in a colour that `shade` makes lighter or darker."""
    shaded = np.array(colour) * (1 + shade[..., None])
    image[where] = shaded[where]


def sky() -> np.ndarray:
    """Return a picture of a sky with clouds, which grows hazy towards the horizon."""
    haze = np.clip(ROW / HORIZON_ROW + 0.16 * texture(90) + 0.05 * texture(25), 0, 1.2)[..., None]
    return np.array(SKY) * (1 - haze) + np.array(HAZE) * haze


def draw_trees(image: np.ndarray) -> None:
    treetops = HORIZON_ROW - 6 - np.abs(COLUMN - WIDTH / 2) * 0.17 + 7 * texture(22) + 3 * texture(5)
    paint(image, treetops < ROW, TREES, 0.2 * texture(9) + 0.2 * texture(3))


def draw_ground(image: np.ndarray) -> None:
    """Draw the grass, the road and its markings."""
    is_ground = ROW > HORIZON_ROW
    ahead_m = FOCAL_PIXELS * CAMERA_HEIGHT_M / np.maximum(ROW - HORIZON_ROW, 0.5)
    aside_m = np.abs((COLUMN - WIDTH / 2) * ahead_m / FOCAL_PIXELS)
    paint(image, is_ground, GRASS, 0.08 * texture(14) + 0.12 * texture(2))
    paint(image, is_ground & (aside_m < ROAD_EDGE_M), ASPHALT, 0.04 * texture(40) + 0.06 * texture(2))
    is_beside_a_dash = (ahead_m % 9 > 4) & (ahead_m % 9 < 7)  # 3 m in every 9
    is_dashed_line = (np.abs(aside_m - DASHED_LINE_M) < 0.08) & is_beside_a_dash
    is_solid_line = np.abs(aside_m - SOLID_LINE_M) < 0.1
    paint(image, is_ground & (is_dashed_line | is_solid_line), MARKINGS, 0.03 * texture(2))


def draw_vehicle(image: np.ndarray, vehicle: Vehicle) -> None:
    """Draw a vehicle as boxes, whose edges are fractions of its width from its middle, and of its height."""
    pixels_a_metre = FOCAL_PIXELS / vehicle.ahead

    def pixel(across: float, up: float) -> tuple[int, int]:
        column = WIDTH / 2 + (vehicle.to_the_right + across * vehicle.width) * pixels_a_metre
        row = HORIZON_ROW + (CAMERA_HEIGHT_M - up * vehicle.height) * pixels_a_metre
        return round(column), round(row)

    def box(left: float, right: float, low: float, high: float, colour: Colour) -> None:
        cv2.rectangle(image, pixel(left, low), pixel(right, high), colour, cv2.FILLED)

    box(-0.55, 0.55, -0.04, 0.16, (30, 28, 28))  # wheels and shadow
    box(-0.5, 0.5, 0.16, 0.64, vehicle.colour)  # body
    box(-0.42, 0.42, 0.64, 1, vehicle.colour)  # cabin
    box(-0.36, 0.36, 0.67, 0.94, (70, 55, 45))  # window
    box(-0.14, 0.14, 0.26, 0.35, (225, 235, 235))  # number plate
    for left in (-0.48, 0.3):
        box(left, left + 0.18, 0.46, 0.56, (25, 25, 200))  # tail light


def render() -> np.ndarray:
    image = sky()
    draw_trees(image)
    draw_ground(image)
    for vehicle in VEHICLES:
        draw_vehicle(image, vehicle)
    return np.clip(image, 0, 255).astype(np.uint8)


if __name__ == "__main__":
    cv2.imwrite(str(TARGET), render(), [cv2.IMWRITE_PNG_COMPRESSION, 9])
