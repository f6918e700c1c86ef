"""Real crops, sorted as a user of `edged train` would sort them."""

import json

import cv2

from edged.core.picture import Picture
from edged.models.classifying.assignments import HEAD_CROPS
from edged.tools.train.examples import crop_name
from edged.vision.crops import cut_out
from harness.needs import data


def sort_coco(folder, names, most=1000):
    """A folder for each of these COCO classes, or groups of them such as `car+bus`.

    All of one image's objects count as one track.
    """
    coco = json.loads(data("data/coco/instances.json").read_text())
    files = {image["id"]: image["file_name"] for image in coco["images"]}
    for group in names:
        ids = {each["id"] for each in coco["categories"] if each["name"] in group.split("+")}
        (target := folder / group).mkdir(parents=True)
        items = [
            item
            for item in coco["annotations"]
            if item["category_id"] in ids
            and not item["iscrowd"]
            and item["bbox"][2] * item["bbox"][3] >= HEAD_CROPS.min_span**2
        ]
        for view, item in enumerate(items[:most]):
            x, y, width, height = item["bbox"]
            image = cv2.imread(str(data("data/coco/images") / files[item["image_id"]]))
            crop = cut_out(Picture.from_bgr(image), [x, y, x + width, y + height], HEAD_CROPS.side)
            name = crop_name("car", "coco", "20170101-000000", item["image_id"], view)
            cv2.imwrite(str(target / name), crop)
    return folder
