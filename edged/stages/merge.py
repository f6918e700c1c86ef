"""The merge stage: joins what the classifiers and their replicas said about one frame."""

from collections.abc import Sequence

from edged.core.frame import Frame
from edged.core.stage import Port, Stage
from edged.vision.results import Opinions


class Merge(Stage):
    inputs = {"opinions": Port(Opinions, many=True)}
    output = Opinions

    def process(self, frame: Frame, opinions: Sequence[Opinions]) -> Opinions:
        """The order depends neither on the number of replicas nor on which answered first."""
        items = [opinion for part in opinions for opinion in part.items]
        items.sort(key=lambda item: (item.detection, item.attribute, item.score, item.label or ""))
        return Opinions(items)
