"""The top level of the config file."""

import socket
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from edged.config.camera import Camera
from edged.config.evidence import Evidence
from edged.config.graph import NodeConfig, StageSettings, Subgraph
from edged.config.mqtt import Mqtt
from edged.config.output import Output, outputs_in
from edged.config.perception import (
    KNOWN_LABELS,
    MOTION_DETECTOR,
    MOTION_LABEL,
    ClassifierConfig,
    DetectorConfig,
)
from edged.config.values import FailurePolicy, FilePath, Live, Section
from edged.config.web import Web
from edged.config.webhook import Webhook

CONFIG_VERSION = 1
MAX_CAMERAS = 256
MAX_EXIT_DELAY_S = 3600

ExitDelay = Annotated[float, Meta(ge=0, le=MAX_EXIT_DELAY_S, extra={"unit": "seconds"})]


class Config(Section, frozen=True, kw_only=True):
    version: Annotated[int, Meta(ge=1, le=CONFIG_VERSION)] = CONFIG_VERSION
    node: str = msgspec.field(default_factory=socket.gethostname)
    cameras: Live[Annotated[dict[str, Camera], Meta(min_length=1, max_length=MAX_CAMERAS)]]
    # The table of outputs.
    mqtt: Annotated[Mqtt | None, Output("edged.outputs.mqtt.destination.MqttDestination")] = None
    webhook: Annotated[Webhook | None, Output("edged.outputs.webhook.WebhookDestination")] = None

    evidence: Live[Evidence] = Evidence()
    web: Web | None = None
    exit_delay: Live[ExitDelay] = 0.0
    timezone: Live[str | None] = None
    model_dir: FilePath | None = None
    detector: DetectorConfig = DetectorConfig()
    classifiers: dict[str, ClassifierConfig] = msgspec.field(
        default_factory=lambda: {"type": ClassifierConfig()}
    )
    """By the name of the attribute that each one gives."""
    on_failure: FailurePolicy = "soft_skip"
    restart: bool = False
    stages: dict[str, StageSettings] = {}
    graph: dict[str, NodeConfig] | None = None
    subgraphs: dict[str, Subgraph] = {}

    @property
    def model_folder(self) -> Path | None:
        return Path(self.model_dir) if self.model_dir else None

    @property
    def clip_cameras(self) -> set[str]:
        """The cameras that have clips."""
        return {
            name
            for name, camera in self.cameras.items()
            if self.evidence.history and camera.has_clips(by_default=self.evidence.clips)
        }

    @property
    def tracked_labels(self) -> list[str]:
        """What the detector must find: its own labels and all that rules name, sorted."""
        named = (rule.wanted_labels for camera in self.cameras.values() for rule in camera.rules)
        labels = set(self.detector.labels).union(*named)
        return sorted(labels if self.detector.model == MOTION_DETECTOR else labels - {MOTION_LABEL})

    @property
    def known_labels(self) -> list[str]:
        """What the detector is prepared for, sorted."""
        return sorted({*self.tracked_labels, *KNOWN_LABELS})


OUTPUTS = outputs_in(Config)
