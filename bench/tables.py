"""The speed benchmark's results, as the Markdown tables of docs/performance.md."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import geometric_mean

from timing import Timing


@dataclass(frozen=True)
class Row:
    table: str
    case: str
    threads: int
    ours: Timing
    peers: dict[str, Timing]

    @property
    def ratio(self) -> float:
        return min(timing.median for timing in self.peers.values()) / self.ours.median

    def __str__(self) -> str:
        times = "  ".join(f"{name} {x}" for name, x in {"inferd": self.ours, **self.peers}.items())
        return f"{self.table:<9} {self.case:<30} {self.threads:>3}  {self.ratio:.2f}  {times}"


def median_rows(rows: list[Row]) -> dict[str, list[Row]]:
    """By table. Of the runs that measured a row, the one with the median ratio stands for it."""
    runs = defaultdict(list)
    for row in rows:
        runs[row.table, row.case, row.threads].append(row)
    tables = defaultdict(list)
    for (table, _, _), each in runs.items():
        tables[table].append(sorted(each, key=lambda row: row.ratio)[(len(each) - 1) // 2])
    return tables


def print_line(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def print_table(title: str, rows: list[Row]) -> None:
    """A line for each case, with a group of columns for each number of threads."""
    peers = list(dict.fromkeys(peer for row in rows for peer in row.peers))
    thread_counts = sorted({row.threads for row in rows})
    heads = [
        head
        for count in thread_counts
        for head in (f"inferd, {count} thread{'s' * (count > 1)}", *peers, "Ratio")
    ]
    print(f"\n{title}\n")
    print_line("Model", *heads)
    print_line(*["---"] * (1 + len(heads)))
    lines: dict[str, list[str]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.threads):
        times = [row.peers[peer].brief() if peer in row.peers else "-" for peer in peers]
        lines[row.case] += [row.ours.brief(), *times, f"{row.ratio:.2f}"]
    for case, cells in lines.items():
        print_line(case, *cells)
    for name, summary in (("Geometric mean", geometric_mean), ("Least", min)):
        cells = []
        for count in thread_counts:
            figure = summary([row.ratio for row in rows if row.threads == count])
            cells += [""] * (1 + len(peers)) + [f"**{figure:.2f}**"]
        print_line(f"**{name}**", *cells)


def print_defaults(fp32: list[Row], bf16: list[Row]) -> None:
    """Compares the engines as they ship, which is not at equal precision."""
    ours = {(row.case, row.threads): row.ours.median for row in fp32}
    print("\nOpenVINO's time as it ships, in bf16, over inferd's in fp32")
    for count in sorted({row.threads for row in bf16}):
        rows = [row for row in bf16 if row.threads == count]
        ratios = [row.peers["OpenVINO"].median / ours[row.case, count] for row in rows]
        print(f"threads: {count}, mean {geometric_mean(ratios):.2f}, least {min(ratios):.2f}")
