"""What a config must satisfy beyond the types of its values."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from edged.config.camera import Camera
from edged.config.models import DEFAULT_LABELS, MOTION_LABEL, ClassifierConfig
from edged.config.outputs import Action, EventFilter
from edged.config.problems import ConfigProblem, Keys, at, shown, suggest
from edged.config.rules import Rule, Schedule, rule_types
from edged.config.schema import Config
from edged.config.values import Point, check_camera_name, check_name
from edged.core.events import TROUBLES

MIN_EXTENT = 1e-4
"""As a fraction of the picture: under one pixel of the largest picture allowed."""
CLICK_ERROR = 0.01
"""A polygon's edge may overshoot another by this fraction, as when it is closed by hand."""

_KINDS_OF_VEHICLE = ("pickup", "van", "taxi", "ambulance", "fire engine")
_USUAL_LABELS = {"people": "person", "human": "person", "vehicle": "car", "lorry": "truck"}


def check(config: Config) -> None:
    for keys, name in _names(config):
        with at(*keys):
            check_name(name)
    for name, camera in config.cameras.items():
        with at("cameras", name):
            check_camera_name(name)
            _check_camera(camera)
    if config.evidence.clips and not config.evidence.history:
        raise ConfigProblem(
            "clips are kept in the history, which is off", keys=["evidence", "clips"]
        )
    for name, classifier in config.classifiers.items():
        if classifier.model.startswith("/") and not classifier.labels:
            raise ConfigProblem(
                "a classifier with a model of your own needs `labels`",
                "Name the detections that it refines, such as `labels: [person]`.",
                keys=["classifiers", name],
            )
    for keys, rule in _rules(config):
        with at(*keys):
            _check_rule(rule, config)
    for keys, section in _filters(config):
        with at(*keys):
            _check_filter(section, config)


def check_labels(config: Config, known: Sequence[str]) -> None:
    known = [label.lower() for label in known]
    for keys, label in _labels(config):
        if label not in known and (label != MOTION_LABEL or keys[0] in ("detector", "classifiers")):
            raise ConfigProblem(
                f"the detector's model has no label {shown(label, 'like this')}",
                _advice_on_label(label, known),
                keys=keys,
            )
    if not set(config.tracked_labels).intersection(known):
        raise ConfigProblem(
            "none of the model's labels is tracked, so nothing would ever be found",
            suggest("", known),
            keys=["detector", "labels"],
        )


def check_attributes(config: Config, known: Mapping[str, Sequence[str]]) -> None:
    answers = {name: {answer.casefold() for answer in known[name]} for name in known}
    for keys, rule in _rules(config):
        for name, values in rule.attributes.items():
            for index, value in enumerate(values):
                if name in answers and value.casefold() not in answers[name]:
                    raise ConfigProblem(
                        f"the classifier '{name}' never answers {shown(value, 'this')}",
                        suggest(value, known[name]),
                        keys=(*keys, "attributes", name, index),
                    )


def _advice_on_label(label: str, known: Sequence[str]) -> str | None:
    if label == MOTION_LABEL:
        return "It stands for what moves and has no name, and only a rule can ask for it."
    if label in _KINDS_OF_VEHICLE:
        return f"It is an attribute. In a rule, write `attributes: {{type: [{label}]}}`."
    return suggest(_USUAL_LABELS.get(label, label), known)


def _rules(config: Config) -> Iterator[tuple[Keys, Rule]]:
    for name, camera in config.cameras.items():
        for index, rule in enumerate(camera.rules):
            yield ("cameras", name, "rules", index), rule


def _filters(config: Config) -> Iterator[tuple[Keys, EventFilter]]:
    yield from ((("notify", name), each) for name, each in config.notify.items())
    yield from ((("actions", name), each) for name, each in config.actions.items())


def schedules_in(config: Config) -> Iterator[tuple[Keys, Schedule]]:
    sections: list[tuple[Keys, Rule | EventFilter]] = [*_rules(config), *_filters(config)]
    return (((*keys, "schedule"), each.schedule) for keys, each in sections if each.schedule)


def _names(config: Config) -> Iterator[tuple[Keys, str]]:
    yield ("node",), config.node
    yield from (((*keys, "name"), rule.name) for keys, rule in _rules(config))
    yield from ((("classifiers", name), name) for name in config.classifiers)
    yield from ((keys, str(keys[-1])) for keys, _ in _filters(config))
    yield from ((("graph", name), name) for name in config.graph or {})
    for name, subgraph in config.subgraphs.items():
        yield ("subgraphs", name), name
        yield from ((("subgraphs", name, "nodes", node), node) for node in subgraph.nodes)


def _labels(config: Config) -> Iterator[tuple[Keys, str]]:
    lists: list[tuple[Keys, list[str]]] = [(keys, rule.labels) for keys, rule in _rules(config)]
    lists += [(("classifiers", name), each.labels) for name, each in config.classifiers.items()]
    lists += [(keys, each.labels) for keys, each in _filters(config)]
    # The default names what is worth tracking, whether or not a user's own model has it all.
    if tuple(config.detector.labels) != DEFAULT_LABELS:
        lists.append((("detector",), config.detector.labels))
    for keys, labels in lists:
        yield from (((*keys, "labels", index), label) for index, label in enumerate(labels))
    for keys, rule in _rules(config):
        yield from (((*keys, rule.per_label, label), label) for label in rule.by_label or ())


def _check_camera(camera: Camera) -> None:
    if camera.password and not camera.username:
        raise ConfigProblem("there is a password but no `username`", keys=["password"])
    if camera.clip_password and not camera.clip_username:
        raise ConfigProblem("there is a password but no `clip_username`", keys=["clip_password"])
    for key, polygons in (("masks", camera.masks), ("privacy", camera.privacy)):
        for index, polygon in enumerate(polygons):
            with at(key, index):
                _check_polygon(polygon)
    names = [rule.name for rule in camera.rules]
    for index, name in enumerate(names):
        if names.index(name) < index:
            raise ConfigProblem(
                f"this camera already has a rule named {shown(name, 'like this')}",
                "Events tell rules apart by name, so give each its own.",
                keys=["rules", index, "name"],
            )


def _check_rule(rule: Rule, config: Config) -> None:
    if rule.shape:
        with at("points"):
            (_check_line if rule.shape == "line" else _check_polygon)(rule.outline)
    rule.check()
    _check_schedule(rule.schedule, config)
    for side in ("height", "width"):
        least, most = getattr(rule, f"min_{side}"), getattr(rule, f"max_{side}")
        if least > most:
            raise ConfigProblem(
                f"{least:g} is above max_{side}, {most:g}, so nothing could match",
                keys=[f"min_{side}"],
            )
    for name, values in rule.attributes.items():
        with at("attributes", name):
            if name not in config.classifiers:
                raise ConfigProblem(
                    "no classifier gives this attribute",
                    suggest(name, config.classifiers) or "Add one under `classifiers`.",
                )
            if not values:
                raise ConfigProblem("this cannot be empty")
            if rule.if_no_attribute == "ignore":
                _check_refined(rule.wanted_labels, config.classifiers[name])


def _check_schedule(schedule: Schedule | None, config: Config) -> None:
    if schedule and schedule.follows_sun and config.location is None:
        raise ConfigProblem(
            "sunrise and sunset need the site's `location`",
            "At the top level, add `location: {latitude: 52.5, longitude: 13.4}`.",
            keys=["schedule"],
        )


def _check_filter(section: EventFilter, config: Config) -> None:
    """A name that nothing has would quietly let no alarm through."""
    _check_schedule(section.schedule, config)
    _check_among("cameras", section.cameras, config.cameras, "there is no camera {}")
    if isinstance(section, Action) and section.mqtt and config.mqtt is None:
        raise ConfigProblem("there is no broker", "Add `mqtt` at the top level.", keys=["mqtt"])
    if config.graph is not None:
        return  # a user's own stage may raise anything
    rules: list[str] = []
    for name in section.cameras or config.cameras:
        own = config.cameras[name].rules
        rules += [rule.name for rule in own if rule.alarm] if own else ["object"]
    _check_among("rules", section.rules, rules, "no rule named {} raises alarms there")
    troubles = ["tamper"] if isinstance(section, Action) else TROUBLES
    _check_among(
        "types", section.types, [*rule_types(), *troubles], "{} is not a type that it takes"
    )
    labels = [*config.tracked_labels, MOTION_LABEL]
    _check_among("labels", section.labels, labels, "the label {} is not tracked")


def _check_among(key: str, names: Sequence[str], known: Collection[str], message: str) -> None:
    for index, name in enumerate(names):
        if name not in known:
            advice = suggest(_USUAL_LABELS.get(name, name), known)
            raise ConfigProblem(message.format(shown(name, "like this")), advice, keys=[key, index])


def _check_refined(labels: Sequence[str], classifier: ClassifierConfig) -> None:
    for label in labels:
        # Without labels it is the built-in classifier, which says nothing about people.
        if label not in classifier.labels if classifier.labels else label == "person":
            raise ConfigProblem(
                f"{shown(label, 'a label')} never gets this attribute, so it could raise no alarm",
                "Give that label a rule of its own, without `attributes`.",
            )


def _check_line(points: Sequence[Point]) -> None:
    if all(math.dist(points[0], point) < MIN_EXTENT for point in points):
        raise ConfigProblem("the line has no length: its points are all the same")


def _check_polygon(points: Sequence[Point]) -> None:
    x0, y0 = points[0]
    x1, y1 = max(points, key=lambda point: math.dist(points[0], point))
    largest_cross = max(abs((x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)) for x, y in points)
    if largest_cross <= MIN_EXTENT * math.hypot(x1 - x0, y1 - y0):
        raise ConfigProblem("the polygon has no area: its points lie on one straight line")
    if crossing := _crossing_edges(points):
        raise ConfigProblem(
            f"the polygon crosses itself: its edges from points {crossing[0] + 1} "
            f"and {crossing[1] + 1} meet",
            "List the corners in the order in which you would walk round them.",
        )


def _crossing_edges(points: Sequence[Point]) -> list[int]:
    """Two edges that each have the other's ends on either side, or none."""
    corners = np.array(points) @ np.array([1, 1j])
    headings = np.exp(1j * np.angle(np.roll(corners, -1) - corners))
    starts = ((corners - corners[:, None]) / headings[:, None]).imag  # by edge and corner
    ends = np.roll(starts, -1, axis=1)
    parts = (starts * ends < 0) & (np.minimum(abs(starts), abs(ends)) > CLICK_ERROR)
    return np.argwhere(parts & parts.T)[:1].ravel().tolist()
