"""Labels as people save them, and the IoU."""

import numpy as np
import pytest
from PIL import Image

from tt_sceneseg.host.iou import ious
from tt_sceneseg.host.labels import Labels, read_label
from tt_sceneseg.runtime.evaluation import SHOWN_FRAMES, Evaluation
from tt_sceneseg.system.errors import InputError

CLASSES = np.array([[0, 0, 1], [2, 2, 1]], np.uint8)
SKY, PEOPLE, ROAD = (61, 184, 255), (255, 61, 61), (0, 255, 220)
COLOURED = np.array([SKY, PEOPLE, ROAD], np.uint8)[CLASSES]


def with_palette(indices, colours):
    image = Image.fromarray(indices).convert("P")
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


FORMS = {
    "colours": Image.fromarray(COLOURED),
    "colours with alpha": Image.fromarray(COLOURED).convert("RGBA"),
    "colours in a palette of another order": with_palette(2 - CLASSES, [ROAD, PEOPLE, SKY]),
    "indices": Image.fromarray(CLASSES),
    "indices in 16 bits": Image.fromarray(CLASSES.astype(np.uint16)),
    "indices in three planes": Image.fromarray(CLASSES).convert("RGB"),
    "indices in a palette of another order": with_palette(2 - CLASSES, [(2, 2, 2), (1, 1, 1), (0, 0, 0)]),
    "indices with a palette to show them": with_palette(CLASSES, [(0, 0, 0), (128, 0, 0), (0, 128, 0)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_classes(form, tmp_path):
    FORMS[form].save(tmp_path / "label.png")
    assert np.array_equal(read_label(tmp_path / "label.png", (2, 3)), CLASSES)


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (COLOURED[:, :2], "is 2 x 2, and its image is 3 x 2"),
        (COLOURED[..., ::-1], "red and blue swapped"),
        (np.where(CLASSES[..., None] == 1, (128, 64, 128), COLOURED), r"unknown colours, in RGB: \(128, 64, 128\)$"),
        (np.where(CLASSES == 1, 255, CLASSES), "unknown class indices: 255; 0 is background"),
    ],
)
def test_a_label_that_cannot_be_used_is_named_with_the_cause(pixels, cause, tmp_path):
    Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "label.png")
    with pytest.raises(InputError, match=f"label.png .*{cause}"):
        read_label(tmp_path / "label.png", (2, 3))


@pytest.mark.parametrize("palette", [[SKY[::-1], PEOPLE[::-1], ROAD[::-1]], [ROAD, (128, 64, 128), SKY]])
def test_a_palette_of_wrong_colours_is_not_taken_for_indices(palette, tmp_path):
    with_palette(CLASSES, palette).save(tmp_path / "label.png")
    with pytest.raises(InputError, match="unknown colours"):
        read_label(tmp_path / "label.png", (2, 3))


def test_labels_are_found_by_name(tmp_path):
    for name in ("a.PNG", "b_classes.png", "b_overlay.png", "c.png", "c.bmp"):
        (tmp_path / name).touch()
    labels = Labels(tmp_path)
    assert [labels.path_for(tmp_path / name).name for name in ("a.jpg", "b.jpg")] == ["a.PNG", "b_classes.png"]
    with pytest.raises(InputError, match="more than one label"):
        labels.path_for(tmp_path / "c.jpg")
    with pytest.raises(InputError, match=r"d\.jpg has no label"):
        labels.path_for(tmp_path / "d.jpg")


def test_the_iou_adds_one_to_both_counts():
    found = ious(np.array([0, 0, 0, 2]), np.array([0, 0, 2, 2]))
    assert found == {"background": 3 / 4, "foreground": 1, "road": 2 / 3, "overall": 4 / 6}


def test_the_table_is_a_mean_over_images_and_the_page_has_the_worst_first():
    evaluation = Evaluation("<fast>")
    label = np.ones((320, 640), np.uint8)
    for rows in range(0, 320, 20):
        classes = label.copy()
        classes[:rows] = 0
        evaluation.add(f"<{rows}>", np.zeros((9, 9, 3), np.uint8), label, label, classes)
    _headings, lines = evaluation.table()
    assert lines[1] == ["foreground", "100.00", "53.13", "-46.87"]
    page = evaluation.page([])
    assert page.count("<h3>") == SHOWN_FRAMES
    assert page.index("&lt;300&gt;") < page.index("&lt;280&gt;")
    assert "<fast>" not in page
