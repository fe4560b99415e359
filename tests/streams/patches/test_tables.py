import pytest


@pytest.mark.covers("OwnedTable._new_store", "OwnedStore._open_for_partition", "WholeBatches.__init__")
def test_a_changelog_is_restored_record_by_record_into_the_store_of_the_owner(owner):
    owner.send(owner.changelog, b"a", b"b")
    owner.start()
    db = owner.app.db("blocks", 0)
    assert (db.path(), db[b"0"], db[b"1"]) == (str(owner.folder / "blocks-0"), b"a", b"b")


@pytest.mark.covers("OwnedTables.on_rebalance", "OwnedTables.on_actives_ready")
def test_the_owner_is_called_before_each_restore_and_after_it(owner):
    found, restored = [], owner.restored

    async def write():
        owner.send(owner.changelog, b"%d" % len(found))

    def read():
        found.append(owner.app.db("blocks", 0).get(b"0"))
        restored()

    owner.while_taking_over, owner.restored = write, read
    owner.start()
    owner.run(owner.rejoin())
    owner.until(lambda: owner.prefetches)
    assert found == [b"0", b"1"]
    assert owner.calls[:3] == ["take_over", "open_db", "restored"]
