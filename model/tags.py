"""An item's prior: the sum of a vector for each of its categories and tags, learnt from the items that have them."""

import numpy as np
import orjson

from unskew.columns.arrays import Floats, Ints
from unskew.columns.keyed_table import TEXT, KeyedTable
from unskew.columns.keys import keys_of
from unskew.columns.loops import compiled
from unskew.columns.state import State
from unskew.estimators.catalogue import first_names
from unskew.model.factors import LEVEL, VARIANCE, Side, scatter

FIELDS = ("categories", "tags")
COLUMN = "model.tags"
MOST_EACH = 12
MOST = 50_000
MOST_PUBLISHED = 200
MOST_BYTES = 200_000  # of each signal's in the model record, which must fit into one Kafka message
NUMBER_BYTES = 10
MOST_FITTED = 20_000  # items
TAG_VARIANCE = 0.4  # as a share of an item's own
SCATTER = 0.06
TAG_SCATTER = 0.07
PASSES = 8


def tag_table(state: State) -> KeyedTable:
    return state.table("model.tags", MOST, np.inf)


def note_tags(state: State, items: KeyedTable, rows: Ints) -> None:
    """Keeps the keys of these items' first categories and tags, which are quicker to work with than their names."""
    present = [field for field in FIELDS if field in items.columns]
    if not present:
        return
    rows = np.unique(rows)
    named = first_names(items, present, rows, MOST_EACH)
    names = named["field"] + ":" + named["name"]
    keys = keys_of(names).astype(np.uint32) | np.uint32(1 << 31)
    column = items.column(COLUMN, np.uint32, MOST_EACH)
    column[rows] = 0
    column[named["row"].to_numpy(), named["place"].to_numpy()] = keys
    distinct, first = np.unique(keys, return_index=True)
    tags = tag_table(state)
    tag_rows = tags.touch(distinct.astype(np.uint64))
    tags.column("name", TEXT)[tag_rows] = names.gather(first).to_list()


class Prior:
    """Each item remembers the prior that it was given, so that a better one can be swapped in for it later."""

    def __init__(self, state: State, items: Side) -> None:
        self._state, self._items = state, items

    @property
    def _exists(self) -> bool:
        return COLUMN in self._items.table.columns

    @property
    def _learnt(self) -> Floats:
        return tag_table(self._state).column(self._items.name, width=1 + self._items.size)

    @property
    def _given(self) -> Floats:
        return self._items.table.column(f"{self._items.name}.prior", width=1 + self._items.size)

    def of(self, rows: Ints) -> Floats:
        """The level and the factors that these items' categories and tags suggest."""
        if not self._exists:
            return np.zeros((len(rows), 1 + self._items.size), np.float32)
        owners, tags, used = self._tags_of(rows)
        return _sums(self._vectors(used), tags, owners, len(rows))

    def start(self, rows: Ints) -> Ints:
        """Readies the rows that are new to learning, and returns them."""
        items = self._items
        if len(new := items.start(rows)):
            items.factors[new, : items.size] = SCATTER * scatter(items.table.keys[new], items.size)
            self.swap(new)
        return new

    def swap(self, rows: Ints) -> None:
        """Moves each item toward its present prior, as far as its own evidence leaves room."""
        items = self._items
        if not self._exists or not len(rows := rows[items.has(rows)]):
            return
        prior = self.of(rows)
        shift = (prior - self._given[rows]) * items.doubts(rows)
        moved = np.abs(shift).max(axis=1) > 0.002  # the others are not worth saving and publishing again
        rows, shift = rows[moved], shift[moved]
        items.terms[rows, LEVEL] += shift[:, 0]
        items.factors[rows, : items.size] += shift[:, 1:]
        self._given[rows], items.table.changed[rows] = prior[moved], True

    def fit(self, known: Ints) -> None:
        """Ridge regression of the items' own evidence on their tags, by a few Jacobi passes from the last fit."""
        if not self._exists:
            return
        items, table = self._items, tag_table(self._state)
        rows = known[np.argsort(items.terms[known, VARIANCE], kind="stable")[:MOST_FITTED]]
        owners, tags, used = self._tags_of(rows)
        # Dividing an item's posterior by the prior that it was given leaves its own evidence, with this weight.
        weights, given = 1 - items.doubts(rows), self._given[rows]
        evidence = items.means(rows) - given + weights * given
        crowding = np.bincount(owners, minlength=len(rows))[:, None].astype(np.float32)
        steps = 1 / (_sums(weights * crowding, owners, tags, len(used)) + 1 / TAG_VARIANCE)
        vectors, learnt = self._vectors(used), self._learnt[used]
        for _ in range(PASSES):
            unexplained = evidence - weights * _sums(vectors, tags, owners, len(rows))
            step = steps * (_sums(unexplained, owners, tags, len(used)) - learnt / TAG_VARIANCE)
            vectors, learnt = vectors + step, learnt + step
        self._learnt[used] = learnt
        table.column("items")[used] = np.bincount(tags)
        table.touch(table.keys[used])
        self.swap(known)

    def named(self, width: int) -> tuple[list[tuple[str, str]], Floats]:
        """The field and the name of the commonest categories and tags, and their levels and factors.

        There are as many as can be published with `width` numbers each.
        """
        if not self._exists:
            return [], self.of(np.zeros(0, np.int32))
        table = tag_table(self._state)
        rows = table.live()
        rows = rows[np.argsort(-table.column("items")[rows], kind="stable")[:MOST_PUBLISHED]]
        names = table.column("name", TEXT)[rows].tolist()
        sizes = np.cumsum([len(orjson.dumps(name)) + NUMBER_BYTES * width for name in names])
        fitting = np.searchsorted(sizes, MOST_BYTES)
        return [tuple(name.split(":", 1)) for name in names[:fitting]], self._vectors(rows[:fitting])

    def _tags_of(self, rows: Ints) -> tuple[Ints, Ints, Ints]:
        """For each tag of each item, the item's place in `rows` and the tag's among the rows that are returned last."""
        keys = self._items.table.column(COLUMN, np.uint32, MOST_EACH)[rows]
        owners, places = np.nonzero(keys)
        tags = tag_table(self._state).find(keys[owners, places].astype(np.uint64))
        owners, tags = owners[tags >= 0], tags[tags >= 0]
        is_used = np.bincount(tags) > 0
        return owners, (np.cumsum(is_used) - 1)[tags], np.flatnonzero(is_used)

    def _vectors(self, tags: Ints) -> Floats:
        """Items with a tag in common start alike, so that a user's liking for the tag is learnt from the first."""
        vectors = self._learnt[tags]
        vectors[:, 1:] += TAG_SCATTER * scatter(tag_table(self._state).keys[tags], self._items.size)
        return vectors


@compiled
def _sums(values: Floats, sources: Ints, groups: Ints, count: int) -> Floats:
    """Adds the row `sources[n]` of the values to the row `groups[n]` of the result."""
    sums = np.zeros((count, values.shape[1]), np.float32)
    for n in range(len(groups)):
        for column in range(values.shape[1]):
            sums[groups[n], column] += values[sources[n], column]
    return sums
