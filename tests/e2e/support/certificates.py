"""Certificates, made afresh by the openssl program."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from support.daemon import program


@dataclass(frozen=True)
class Identity:
    cert: Path
    key: Path


def _make(folder: Path, name: str, *options: str | Path) -> Identity:
    made = Identity(folder / f"{name}.pem", folder / f"{name}.key")
    command = [program("openssl"), "req", "-x509", "-days", "2", "-subj", f"/CN={name}", "-nodes"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    files: list[str | Path] = ["-out", made.cert, "-keyout", made.key]
    subprocess.run([*command, *key, *files, *options], check=True, capture_output=True)
    return made


def make_authority(folder: Path, name: str = "authority") -> Identity:
    return _make(folder, name, "-addext", "keyUsage=critical,keyCertSign")


def issue(authority: Identity, name: str, hosts: str = "DNS:localhost,IP:127.0.0.1") -> Identity:
    """For a server or a client. The files go beside the authority's."""
    signer: list[str | Path] = ["-CA", authority.cert, "-CAkey", authority.key]
    leaf = ["-addext", f"subjectAltName={hosts}", "-addext", "basicConstraints=CA:FALSE"]
    return _make(authority.cert.parent, name, *signer, *leaf)
