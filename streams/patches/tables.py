"""Faust's tables, opened in our own RocksDB folders, with a call before and after each restore."""

from typing import Any

import faust
import rocksdict
from faust.stores import rocksdb
from faust.tables.manager import TableManager

from unskew.streams.patches.owner import OwnedApp


class OwnedStore(rocksdb.Store):
    app: OwnedApp

    def _open_for_partition(self, partition: int) -> rocksdict.Rdict:
        return self.app.owner.open_db(self.table_name, partition)


class OwnedTable(faust.Table[bytes, bytes]):
    def _new_store(self) -> OwnedStore:
        return OwnedStore("rocksdb://", self.app, self, table_name=self.name)


class OwnedTables(TableManager):
    app: OwnedApp

    async def on_rebalance(self, *args: Any, **kwargs: Any) -> None:
        await self.app.owner.take_over()
        await super().on_rebalance(*args, **kwargs)

    def on_actives_ready(self) -> None:
        super().on_actives_ready()
        self.app.owner.restored()
