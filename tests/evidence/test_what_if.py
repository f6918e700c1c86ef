"""Rules tried on stored paths give what they would have given live."""

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from edged.config.load import load_config
from edged.core.events import make_event
from edged.evidence import marks
from edged.evidence.history import EVERYTHING, HistoryFilter
from edged.evidence.history_file import HistoryFile
from edged.evidence.sightings import SightingStore, write_sightings
from edged.evidence.what_if import verdict_line, what_if
from edged.vision.observations import CameraSetup, Span
from harness.needs import data
from harness.scenes import sightings_in
from harness.walks import NOON, Observed, config_with, walk

GATE = {"name": "gate", "type": "line", "points": [[0.5, 0.1], [0.5, 0.9]]}
SQUARE = [[0.3, 0.3], [0.7, 0.3], [0.7, 0.7], [0.3, 0.7]]
RULES = [
    GATE,
    GATE | {"points": [[0.2, 0.2], [0.5, 0.6], [0.8, 0.3]], "direction": "in"},
    {"name": "yard", "type": "zone", "points": SQUARE},
    {"name": "seen", "type": "object"},
]
SPOTS = st.tuples(*[st.sampled_from([130, 240, 410, 580, 770, 860])] * 2)


def tried(state_dir, *rules, where=EVERYTHING, **camera):
    return what_if(state_dir, config_with(*rules, **camera), "yard", where, running=False)


def tally(outcome):
    return outcome.kept, outcome.lost, outcome.added


@pytest.fixture
def week(remember):
    """An adult and a cat cross the gate, and a second adult passes beyond its end."""
    adult, cat = walk((300, 600), (700, 600)), walk((300, 800), (700, 800), key=2, height=30)
    observed = Observed(GATE).play(adult, cat, walk((300, 980), (700, 980), key=3))
    remember([*observed.observations, Span("s", "yard", "watched", NOON, NOON + 60)])
    return observed.sightings


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(
    st.sampled_from(RULES),
    st.lists(st.lists(SPOTS, min_size=2, max_size=4), min_size=1, max_size=3),
)
def test_a_rule_that_was_not_there_gives_what_it_would_have(tmp_path_factory, rule, routes):
    walks = [walk(*corners, key=key) for key, corners in enumerate(routes, 1)]
    live = sum(len(each.alarms) for each in Observed(rule).play(*walks).sightings)
    state_dir = tmp_path_factory.mktemp("state")
    with SightingStore(state_dir).database.as_guest() as db:
        write_sightings(db, Observed(GATE | {"name": "x", "alarm": False}).play(*walks).sightings)
    assert tally(tried(state_dir, rule)) == (0, 0, live)


def test_alarms_are_kept_lost_and_added_with_their_examples(tmp_path, week):
    assert tally(tried(tmp_path, GATE)) == (2, 0, 0)
    assert tally(tried(tmp_path, GATE | {"name": "renamed"})) == (2, 0, 0)
    outcome = tried(tmp_path, GATE | {"points": [[0.5, 0.1], [0.5, 1]], "min_height": 0.05})
    examples = {fate: [each["id"] for each in found] for fate, found in outcome.examples.items()}
    assert examples == {"kept": [week[0].id], "lost": [week[1].id], "added": [week[2].id]}
    assert outcome.unknown == []


def test_a_new_mask_loses_what_it_would_have_hidden(tmp_path, week):
    assert tally(
        tried(tmp_path, GATE, masks=[[[0.4, 0.7], [0.6, 0.7], [0.6, 0.9], [0.4, 0.9]]])
    ) == (1, 1, 0)


def test_what_was_disarmed_stays_without_alarm(tmp_path, remember):
    remember(Observed(GATE).play(walk((300, 600), (700, 600)), armed=False).observations)
    assert tally(tried(tmp_path, GATE)) == (0, 0, 0)


def test_the_owners_verdicts_are_weighed(tmp_path, week):
    history = HistoryFile(tmp_path)
    for sighting, verdict in zip(week, ("right", "false"), strict=False):
        event_id = sighting.alarms[0].id
        history.add(make_event("line", "box", "yard", sighting.start) | {"id": event_id}, None)
        marks.set_verdict(tmp_path, event_id, verdict)
    history.close()
    outcome = tried(tmp_path, GATE | {"min_height": 0.05})
    assert verdict_line(outcome) == "removes 1 of 1 false, keeps 1 of 1 right"


def test_it_says_what_it_cannot_know(tmp_path, remember):
    setup = CameraSetup(labels=["person"], hidden=[[tuple(point) for point in SQUARE]])
    states = ("watched", NOON, NOON + 60), ("offline", NOON + 60, NOON + 120)
    remember(Span(state[0], "yard", *state, setup=setup) for state in states)
    unknown = " ".join(tried(tmp_path, GATE | {"labels": ["horse"]}).unknown)
    assert all(words in unknown for words in ("What it hid", "looking for horse", "for 50%"))
    assert (
        "Nothing is stored" in tried(tmp_path, GATE, where=HistoryFilter(until=NOON - 1)).unknown[0]
    )


@pytest.mark.slow
def test_unchanged_rules_reproduce_the_alarms_of_a_busy_street(tmp_path, remember):
    config = load_config(data("scenes/pets.yaml")).config
    config = msgspec.structs.replace(config, model_dir=str(data("models")))
    seen = sightings_in(config, "pets")
    remember(seen).close()
    outcome = what_if(tmp_path, config, "pets", EVERYTHING, running=False)
    raised = sum(len(each.alarms) for each in seen)
    assert raised > 120
    assert outcome.kept >= 0.98 * raised
    assert outcome.added <= 0.02 * raised
    assert SightingStore(tmp_path).usage()["bytes"] / len(seen) < 6000


def test_alarms_whose_paths_have_gone_are_owned_up_to(tmp_path, remember):
    remember([Span("s", "yard", "offline", NOON, NOON + 60)])
    history = HistoryFile(tmp_path)
    history.add(make_event("line", "box", "yard", NOON, rule="gate"), None)
    history.close()
    unknown = " ".join(tried(tmp_path, GATE).unknown)
    assert all(words in unknown for words in ("watched for 0%", "1 alarm(s)"))
