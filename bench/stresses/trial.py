"""What the parts share: daemons to strain, and the tally of broken rules."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.certificates import issue, make_authority
from support.daemon import Daemon

MIB = 1 << 20


@dataclass
class Trial:
    folder: Path
    seconds: float | None
    broken: int = 0

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    @contextmanager
    def daemon(self, *flags: str | Path) -> Iterator[Daemon]:
        started = Daemon(self.new_folder() / "log", *flags)
        try:
            yield started
        finally:
            started.stop()

    def tls(self) -> tuple[list[str | Path], Path]:
        """A daemon's flags, and the authority for its clients to trust."""
        authority = make_authority(self.new_folder())
        server = issue(authority, "server")
        return ["--tls-cert", server.cert, "--tls-key", server.key], authority.cert

    def check(self, rule: str, figures: str, holds: bool) -> None:
        print(f"  {'ok' if holds else 'BROKEN':<7}{rule:<48} {figures}", flush=True)
        self.broken += not holds


def heading(text: str) -> None:
    print(f"\n{text}", flush=True)
