"""Fails on an #include that points against the layering in docs/architecture.md."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# Each part may also include whatever these may include. A part is a folder, with those of its
# subfolders that are not listed. "server" is only the files directly in server/.
DEPENDS_ON = {
    "server": ["server/daemon"],
    "server/daemon": ["server/api/inference", "server/api/metrics", "server/api/reflection"],
    "server/api/inference": ["server/api/runtime"],
    "server/api/metrics": ["server/api"],
    "server/api/reflection": ["server/api"],
    "server/api/runtime": ["server/api"],
    "server/api": ["server/api/rpc"],
    "server/api/rpc": ["server/repository/catalog", "server/net"],
    "server/net": ["server/net/socket", "server/net/http1", "server/net/http2"],
    "server/net/socket": ["server/net/call"],
    "server/net/http1": ["server/net/call"],
    "server/net/http2": ["server/net/call"],
    "server/net/call": ["server/net/access", "server/net/grpc"],
    "server/net/access": ["server/net/io"],
    "server/net/grpc": ["server/net/io"],
    "server/net/io": ["server/base"],
    "server/repository/catalog": ["server/repository"],
    "server/repository": ["server/repository/storage"],
    "server/repository/storage": ["server/repository/config"],
    "server/repository/config": ["server/serving", "server/import"],
    "server/serving/kinds": ["server/serving"],
    "server/serving": ["server/serving/scheduler", "server/runtime/diagnosis", "server/formats"],
    "server/serving/scheduler": ["server/runtime"],
    "server/import/onnx": ["server/import"],
    "server/import/tflite": ["server/import"],
    "server/import": ["server/runtime", "server/formats"],
    "server/formats": ["server/base"],
    "server/runtime/diagnosis": ["server/runtime"],
    "server/runtime": ["server/runtime/weights"],
    "server/runtime/weights": ["server/runtime/graph", "server/ops/tuned"],
    "server/runtime/graph": ["server/ops"],
    "server/ops/tuned": ["server/ops"],
    "server/ops": ["server/base"],
    "server/base": [],
    "client": [],
}

# These parts can be tested, benchmarked and cross-compiled with only libc, PCRE2 and utf8proc.
ENGINE = ("server/base", "server/ops", "server/runtime")
SOCKETS_AND_PROTOBUF = re.compile(
    r"uv\.h|netdb\.h|sys/(socket|un)\.h|(arpa|netinet|nghttp2|protobuf-c)/.*|.*\.pb(-c)?\.h"
)

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')
INCLUDE_FOLDERS = ["server", "client", "client/include", "tests", "."]


def reachable(part: str) -> set[str]:
    return {part}.union(*map(reachable, DEPENDS_ON[part]))


def part_of(root: Path, file: Path) -> str:
    folders = file.relative_to(root).parent.parts
    least = 2 if folders[:1] == ("server",) else 1
    prefixes = ("/".join(folders[:length]) for length in range(len(folders), least, -1))
    return next((part for part in prefixes if part in DEPENDS_ON), "/".join(folders[:least]))


def find_header(root: Path, includer: Path, name: str) -> Path | None:
    """None for a header of the system, and for a generated one."""
    for folder in (includer.parent, *(root / folder for folder in INCLUDE_FOLDERS)):
        header = (folder / name).resolve()
        if header.is_file() and header.is_relative_to(root):
            return header
    return None


def check_file(root: Path, file: Path) -> Iterator[str]:
    part, shown = part_of(root, file), file.relative_to(root)
    if part not in DEPENDS_ON:
        yield f"{shown}: {part} has no place in the layering; add it to {Path(__file__).name}"
        return
    for number, line in enumerate(file.read_text().splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        name = match[1]
        header = find_header(root, file, name)
        if header and (target := part_of(root, header)) not in reachable(part):
            yield f"{shown}:{number}: {part} may not include {name}, which is in {target}"
        elif part.startswith(ENGINE) and SOCKETS_AND_PROTOBUF.fullmatch(name):
            yield f"{shown}:{number}: {part} knows neither sockets nor protobuf, so not {name}"


def check_tree(root: Path) -> list[str]:
    files = sorted(file for top in ("server", "client") for file in (root / top).rglob("*.[ch]"))
    if not files:
        return [f"no C files under {root}"]
    return [fault for file in files for fault in check_file(root, file)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", type=Path, help="the top of the source tree")
    faults = check_tree(parser.parse_args().root.resolve())
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
