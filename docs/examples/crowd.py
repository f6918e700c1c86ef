"""A stage of your own. Run it with: python crowd.py VIDEO"""

import sys

from edged.api import Frame, Graph, Port, Stage, Tracks


class Crowd(Stage):
    """Raises an event when a camera sees more people at once than ever before."""

    inputs = {"tracks": Port(Tracks)}
    raises_events = True

    def __init__(self, at_least: int = 2) -> None:
        self.at_least = at_least
        self.records: dict[str, int] = {}

    def process(self, frame: Frame, tracks: Tracks) -> None:
        people = sum(t.label == "person" and bool(t.id) and not t.lost for t in tracks.items)
        if people >= self.at_least and people > self.records.get(frame.camera, 0):
            self.records[frame.camera] = people
            frame.emit("crowd", people=people)


if __name__ == "__main__":
    graph = Graph({"cameras": {"square": {"source": sys.argv[1], "fps": 5}}})
    graph.add("crowd", Crowd, inputs={"tracks": "track"}, options={"at_least": 5})
    for event in graph.replay():
        if event["type"] == "crowd":
            print(f"{event['people']} people at {event['stream_time']} s")
