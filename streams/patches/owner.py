"""What the patched app calls back."""

from typing import Protocol

import faust
import rocksdict

from unskew.streams.prefetch import Feed


class Owner(Protocol):
    feeds: list[Feed]

    @property
    def room(self) -> float: ...

    def beat(self, restoring: bool) -> None: ...

    async def take_over(self) -> None: ...

    def restored(self) -> None: ...

    def open_db(self, table: str, partition: int) -> rocksdict.Rdict: ...


class OwnedApp(faust.App):
    owner: Owner
