"""The speed benchmark's ratios as a chart."""

from pathlib import Path


def plot_ratios(ratios: dict[tuple[str, int], float], title: str, path: Path) -> None:
    """`ratios` is by case and number of threads."""
    from matplotlib.figure import Figure  # slow to import, and seldom wanted

    names = list(dict.fromkeys(name for name, _ in ratios))
    thread_counts = sorted({threads for _, threads in ratios})
    figure = Figure(figsize=(8, 1.2 + 0.26 * len(names)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(thread_counts)
    for place, threads in enumerate(thread_counts):
        rows = {names.index(name): x for (name, count), x in ratios.items() if count == threads}
        bars = axes.barh(
            [row - 0.4 + (place + 0.5) * height for row in rows],
            list(rows.values()),
            height,
            label=f"{threads} thread{'s' * (threads > 1)}",
        )
        axes.bar_label(bars, fmt="%.2f", fontsize=7, padding=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), names, fontsize=8)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_xlabel("The fastest peer's time over inferd's; above 1, inferd is faster")
    axes.set_title(title)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)
