"""Traffic whose labels are known beforehand, worked out with none of the product's code."""

import random
from collections import Counter
from dataclasses import dataclass, field

START = 1_750_000_000_000


@dataclass
class Traffic:
    events: list = field(default_factory=list)  # (kind, event), in time order
    clicks: dict = field(default_factory=dict)  # each list's `raw`

    def of(self, kind):
        return [event for its_kind, event in self.events if its_kind == kind]

    @property
    def labels(self):
        return len(self.clicks) + len(self.of("plays")) + len(self.of("ratings"))

    @property
    def interactions(self):
        return Counter(event["item_id"] for event in self.of("plays") + self.of("ratings"))

    def audit(self, labels):
        """Every list, play and rating has exactly one label, and every list has its clicks."""
        ids = Counter(label["impression_id" if label["kind"] == "impression" else "event_id"] for label in labels)
        wanted = {*self.clicks, *(event["event_id"] for event in self.of("plays") + self.of("ratings"))}
        assert [name for name, count in ids.items() if count > 1][:5] == [], "labelled twice"
        assert sorted(wanted - ids.keys())[:5] == [], "never labelled"
        assert sorted(ids.keys() - wanted)[:5] == [], "never sent"
        lists = [label for label in labels if label["kind"] == "impression"]
        assert [label for label in lists if label["raw"] != self.clicks[label["impression_id"]]][:3] == []


def traffic(lists, users=300, items=200, seed=0, start=START, every_ms=1000, delay_ms=60_000, prefix=""):
    """Shuffled five-item lists, clicked more at the top, with a rating after some plays."""
    rng, made = random.Random(seed), Traffic()
    for number in range(lists):
        user, at, name = f"u{rng.randrange(users)}", start + number * every_ms, f"{prefix}l{number}"
        shown = rng.sample(range(items), 5)
        raw = [int(rng.random() < (0.1 + 0.4 * item / items) / slot**0.7) for slot, item in enumerate(shown, 1)]
        made.clicks[name] = raw
        impression = {"impression_id": name, "item_ids": [f"i{item}" for item in shown], "shuffled": [[1, 2, 3, 4, 5]]}
        made.events.append(("impressions", {"timestamp": at, "user_id": user, **impression}))
        for item in (item for item, click in zip(shown, raw, strict=True) if click):
            event = {"timestamp": at + rng.randrange(delay_ms), "user_id": user, "item_id": f"i{item}"}
            watched = {"played_ms": rng.randrange(60_000), "duration_ms": 60_000}
            made.events.append(("plays", {**event, **watched, "event_id": f"p-{name}-{item}", "impression_id": name}))
            if rng.random() < 0.3:
                made.events.append(("ratings", {**event, "event_id": f"r-{name}-{item}", "rating": rng.randint(1, 5)}))
    made.events.sort(key=lambda event: event[1]["timestamp"])
    return made
