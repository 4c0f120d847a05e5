"""Writes a C header that holds a file's bytes: embed.py NAME INPUT OUTPUT."""

import sys
from pathlib import Path

name, source, target = sys.argv[1:]
data = Path(source).read_bytes()
rows = (",".join(map(str, data[start : start + 24])) for start in range(0, len(data), 24))
Path(target).write_text(f"static const unsigned char {name}[] = {{\n" + ",\n".join(rows) + "};\n")
