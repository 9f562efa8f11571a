"""The host, for workloads that have a counterpart without a GPU."""

import mmap


class Host:
    label = "host"

    def granularity(self, kind: str | None = None) -> int:
        """The page size, whichever kind is asked for."""
        return mmap.PAGESIZE

    def synchronize(self) -> None:
        """Host work is never in flight."""
