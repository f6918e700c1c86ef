"""Runs the float detector over cameras, recordings and pictures, for samplers to look on."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from edged.config.load import LoadedConfig
from edged.config.schema import Config
from edged.conversion.samples import Canvases, Crops, Sight
from edged.daemon.finished import Finished
from edged.errors import SourceError
from edged.graph.picture import Picture
from edged.models.detecting.detector import Detector, load_detector
from edged.teaching.examples import pictures_in, read_picture
from edged.teaching.watching import watch
from edged.vision import framing
from edged.vision.activity import Activity
from edged.vision.boxes import as_boxes
from edged.vision.candidates import LEAD_SCORE, Candidates, kinds_of, sift
from edged.vision.detections import Detections
from edged.vision.mosaic import letterbox, merge
from edged.vision.patrol import SWEEP_SIDE
from edged.vision.search import Search
from edged.vision.tracks import Tracks

STILL_SECONDS = 2.0  # between samples of a scene in which the detector has nothing to look at
MAX_PICTURES = 600  # that are read from one folder, evenly spread
MAX_CROP_SIDE = 256  # a picture no larger is taken for a crop, such as `edged collect` saves
MAX_TILES = 8

Samplers = Sequence[Canvases | Crops]
Note = Callable[[str], None]


def watch_cameras(loaded: LoadedConfig, seconds: float, samplers: Samplers, note: Note) -> None:
    """Live cameras are watched together for so long, and recordings are read that far."""
    searches: dict[str, Search] = defaultdict(Search)
    earlier: dict[str, Tracks | None] = {}
    sampled: dict[str, float] = {}

    def observe(frame: Finished) -> bool:
        camera, time, size = frame.ref.camera, frame.ref.time, frame.ref.size
        activity, found = frame.result(Activity), frame.result(Detections)
        tracks, earlier[camera] = earlier.get(camera), frame.result(Tracks)
        tiles = []
        if found is None:
            found = Detections(as_boxes([]), as_boxes([])[:, 0], [], as_boxes([]))
            if time < sampled.get(camera, -STILL_SECONDS) + STILL_SECONDS:
                return True
        elif activity and loaded.config.detector.mosaic:
            tiles = searches[camera].plan(time, size, activity, tracks)
        if frame.ref.has_pixels:
            sampled[camera] = time
            for sampler in samplers:
                sampler.see(Sight(camera, frame.picture, tiles, found))
        return True

    watch(loaded, seconds, observe)
    for camera in loaded.config.cameras.keys() - sampled.keys():
        note(f"The camera {camera} gave no pictures, so it is left out.")


def list_pictures(path: Path, note: Note) -> list[Path]:
    """A picture, or those in a folder however deep."""
    if not path.exists():
        raise SourceError(f"{path}: there is no such file")
    paths = list(pictures_in(path, note)) if path.is_dir() else [path]
    if not paths:
        raise SourceError(f"{path} has no pictures. Name videos one by one, as in {path}/*.mp4.")
    return paths[:: -(-len(paths) // MAX_PICTURES)]


def read_pictures(
    sources: dict[str, list[Path]], config: Config, samplers: Samplers, note: Note
) -> None:
    """Some pictures are shown whole, as in a sweep, and the others as a mosaic of their objects."""
    model_dir = config.model_folder
    with closing(load_detector(config.detector, config.tracked_labels, model_dir)) as detector:
        for source, paths in sources.items():
            for number, path in enumerate(paths):
                try:
                    image = read_picture(path)
                except (OSError, ValueError) as error:
                    note(f"{path} is left out: {error}")
                    continue
                if max(image.shape) <= MAX_CROP_SIDE:
                    for sampler in samplers:
                        sampler.see_crop(source, image)
                    continue
                picture = Picture.from_bgr(image)
                found = _detect(detector, picture)
                # Thinning keeps every second or fourth picture, so take turns in threes.
                boxes = found.boxes[:MAX_TILES].tolist() if number % 3 else []
                tiles = merge([framing.blob_tile(tuple(box), [], picture.size) for box in boxes])
                for sampler in samplers:
                    sampler.see(
                        Sight(source, picture, tiles if config.detector.mosaic else [], found)
                    )


def _detect(detector: Detector, picture: Picture) -> Detections:
    mosaic = letterbox(picture.size, detector.fixed_size or (SWEEP_SIDE, SWEEP_SIDE))
    raw = Candidates(*detector.detect(mosaic.render(picture, detector.padding), LEAD_SCORE))
    found = sift(raw, mosaic, kinds_of(detector.labels)).found
    labels = [detector.labels[index] for index in found.classes]
    return Detections(found.boxes, found.scores, labels, as_boxes(mosaic.regions))
