"""What is known about each model without loading it: its source and its labels."""

from dataclasses import dataclass

YOLOX_NANO = "yolox_nano"
RESNET18 = "resnet18"
MOBILENET = "mobilenetv3_small"

_COCO = (
    "person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, "
    "fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, "
    "bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard, "
    "sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, "
    "bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, "
    "carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, "
    "tv, laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, "
    "refrigerator, book, clock, vase, scissors, teddy bear, hair drier, toothbrush"
)
COCO_LABELS = tuple(_COCO.split(", "))


@dataclass(frozen=True)
class HubFile:
    repository: str
    revision: str
    name: str

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{self.name}"


@dataclass(frozen=True)
class Published:
    """A model that edged can download."""

    title: str
    licence: str
    file: str
    """Its name in the model folder and in the cache."""
    url: str
    sha256: str
    size: int
    without: str
    """How to run when it cannot be had."""
    hub: HubFile | None = None


_TIMM_RESNET18 = HubFile(
    "timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf", "model.safetensors"
)

_TIMM_MOBILENET = HubFile(
    "timm/mobilenetv3_small_100.lamb_in1k",
    "76b303ec28c466e9df37f4745dfb7aef20ab87ae",
    "model.safetensors",
)

PUBLISHED = {
    YOLOX_NANO: Published(
        title="YOLOX-Nano",
        licence="Apache-2.0",
        file="yolox_nano.onnx",
        url="https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0/yolox_nano.onnx",
        sha256="c789161ed43c8269fcd4e67c67eeeb4e80c622da2eb296a20bc6007bd18a0b7d",
        size=3_659_407,
        without="`--detector motion` runs without it",
    ),
    RESNET18: Published(
        title="ResNet-18",
        licence="Apache-2.0",
        file="resnet18.safetensors",
        url=_TIMM_RESNET18.url,
        sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        size=46_807_446,
        without="`classifiers: {}` in the config, or `--detector motion`, runs without it",
        hub=_TIMM_RESNET18,
    ),
}
"""Those that a config can name."""

DOWNLOADS = PUBLISHED | {
    MOBILENET: Published(
        title="MobileNetV3-Small",
        licence="Apache-2.0",
        file="mobilenetv3_small.safetensors",
        url=_TIMM_MOBILENET.url,
        sha256="46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697",
        size=10_241_912,
        without="Only `edged train --gate` needs it",
        hub=_TIMM_MOBILENET,
    )
}
