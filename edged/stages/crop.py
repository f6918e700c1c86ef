"""The crop stage: cuts out the detections that a classifier should look at."""

from edged.config.schema import Config
from edged.core.frame import Frame
from edged.core.stage import Need, Port, Stage
from edged.models.classifying.assignments import (
    Names,
    assign,
    checks_people,
    crop_shape,
    named_classifiers,
)
from edged.stages.per_camera import PerCamera
from edged.vision.crops import DOUBTED_PEOPLE, MAX_CROPS, CropChooser, Wanted, cut_out
from edged.vision.results import Crops, Detections
from edged.vision.tracks import Tracks


class Crop(Stage):
    """`classifier` names one of the config's classifiers, or several that share a network."""

    inputs = {"detections": Port(Detections), "tracks": Port(Tracks, Need.FEEDBACK)}
    output = Crops

    def __init__(self, classifier: Names = None) -> None:
        self._names = classifier
        self._wanted: list[Wanted] = []
        self._choosers = PerCamera(lambda _: CropChooser())

    def configure(self, config: Config) -> None:
        jobs = assign(config, self._names)
        self._wanted = [
            Wanted(job.attribute, job.subjects, crop_shape(job.config).min_span) for job in jobs
        ]
        if checks_people(jobs):
            self._wanted.append(DOUBTED_PEOPLE)
        self._choosers.follow(config.cameras)
        # Reserved even with nothing to do, since a reload can bring work but cannot grow a slot.
        named = named_classifiers(config, self._names).values()
        self._side = max((crop_shape(each).side for each in named), default=0)
        self.shared_bytes = MAX_CROPS * self._side**2 * 3

    def process(self, frame: Frame, detections: Detections, tracks: Tracks | None) -> Crops | None:
        if not self._wanted or frame.picture is None:
            return None
        chosen = self._choosers[frame.camera].choose(
            self._wanted, detections, tracks, frame.time, frame.size
        )
        pixels = frame.allocate(len(chosen), self._side, self._side, 3)
        for crop, index in zip(pixels, chosen, strict=True):
            crop[:] = cut_out(frame.picture, detections.boxes[index].tolist(), self._side)
        frame.count("crops", len(chosen))
        labels = [detections.labels[index] for index in chosen]
        return Crops(pixels, list(chosen), labels, list(chosen.values()))
