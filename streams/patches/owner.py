"""What the patched app calls back."""

from typing import Protocol

import faust
import rocksdict

from unskew.streams.prefetch import PrefetchBuffer


class Owner(Protocol):
    prefetches: list[PrefetchBuffer]

    def beat(self, restoring: bool) -> None: ...

    async def take_over(self) -> None: ...

    def restored(self) -> None: ...

    def open_db(self, table: str, partition: int) -> rocksdict.Rdict: ...


class OwnedApp(faust.App):
    owner: Owner
