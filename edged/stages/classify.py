"""The classify stage: says what each crop shows, or that it cannot tell."""

import logging
from functools import partial

from edged.config.schema import Config
from edged.core.errors import EdgedError
from edged.core.frame import Frame
from edged.core.stage import Port, Stage
from edged.models.classifying.assignments import (
    Assignment,
    Names,
    assign,
    named_classifiers,
    shared_settings,
)
from edged.models.classifying.classifiers import ClassifierGroup, load_group
from edged.models.classifying.imagenet import LOOKALIKE_SCORE
from edged.models.fallback.chain import FallbackChain
from edged.models.fallback.choices import choices
from edged.vision.results import LOOKALIKE, Crops, Opinion, Opinions

log = logging.getLogger(__name__)

FIRST_NPU_CORE = 1  # the detector starts at core 0


class Classify(Stage):
    """`classifier` names one of the config's classifiers, or several that share a network."""

    inputs = {"crops": Port(Crops)}
    output = Opinions
    spreads = True
    expendable = True

    def __init__(self, classifier: Names = None) -> None:
        self._names = classifier
        self._jobs: list[Assignment] = []
        self._chain: FallbackChain[ClassifierGroup] | None = None
        self._running = False

    def configure(self, config: Config) -> None:
        self._jobs = assign(config, self._names)
        self._named = named_classifiers(config, self._names)
        self._settings = shared_settings(self._named.values())
        self._model_dir = config.model_folder
        if self._running:
            try:
                self._load_if_needed()
            except EdgedError as error:  # a reload must not end the daemon; `self_test` reports it
                log.error("%s", error)

    def setup(self) -> None:
        self._load_if_needed()
        self._running = True

    def process(self, frame: Frame, crops: Crops) -> Opinions | None:
        if not self._jobs:
            return None
        opinions = []
        for index in range(len(crops))[frame.share]:
            if not (asked := self._asked(crops, index)):
                continue
            classify = partial(
                ClassifierGroup.classify,
                crop=crops.pixels[index],
                label=crops.labels[index],
                attributes=list(asked),
            )
            answers = self._loaded().call(frame, classify)
            frame.count("passes")
            for (attribute, min_score), (answer, score) in zip(asked.items(), answers, strict=True):
                label = answer if score >= min_score else None
                frame.count("sure" if label else "unsure")
                opinions.append(Opinion(crops.detections[index], attribute, label, score))
        return Opinions(opinions)

    def self_test(self) -> None:
        if self._jobs:
            self._loaded().self_test()

    def teardown(self) -> None:
        if self._chain:
            self._chain.close()
        self._chain, self._running = None, False

    def _asked(self, crops: Crops, index: int) -> dict[str, float]:
        """The attributes that are wanted of a crop, each with the least score of an answer."""
        wanted = crops.attributes[index] if crops.attributes else None
        asked = {
            job.attribute: job.config.min_score
            for job in self._jobs
            if crops.labels[index] in job.subjects and (wanted is None or job.attribute in wanted)
        }
        return asked | ({LOOKALIKE: LOOKALIKE_SCORE} if LOOKALIKE in (wanted or ()) else {})

    def _load_if_needed(self) -> None:
        if self._jobs and self._chain is None:
            self._chain = FallbackChain(
                choices(self._settings, self._model_dir, FIRST_NPU_CORE + self.context.replica),
                lambda choice: load_group(choice, self._named, self._model_dir),
                self.context,
                self._settings.retry_interval,
            )

    def _loaded(self) -> FallbackChain[ClassifierGroup]:
        if self._chain is None:
            raise RuntimeError("the classifier's model is not loaded")
        return self._chain
