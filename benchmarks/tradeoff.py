"""Time against inertia of the codebook trainers: ``python -m benchmarks.tradeoff REPORT.json``."""

import sys
from pathlib import Path

from .report import Report

INERTIA_MARGIN = 1.002
SUBJECT_PREFIX = "kmeans_fast:"


def format_speedup(row, peer):
    """Return the speedup of the fastest effort that reaches the peer's inertia, and that effort."""
    if peer not in row:
        return "–"
    limit = INERTIA_MARGIN * row[peer].metrics["inertia"]
    times = {
        name.removeprefix(SUBJECT_PREFIX): result.seconds
        for name, result in row.items()
        if name.startswith(SUBJECT_PREFIX) and result.metrics["inertia"] <= limit
    }
    if not times:
        return "not reached"
    effort = min(times, key=times.get)
    return f"{row[peer].seconds / times[effort]:.1f}× ({effort})"


def format_table(comparison):
    peers = [name for name in comparison.measured_names if not name.startswith(SUBJECT_PREFIX)]
    lines = [["peer", *comparison.rows], ["---"] + ["--:"] * len(comparison.rows)]
    lines += [
        [peer, *(format_speedup(r, peer) for r in comparison.rows.values())] for peer in peers
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def draw_tradeoff(comparison, path):
    from matplotlib.figure import Figure

    figure = Figure((2.6 * len(comparison.rows), 3.6), layout="constrained")
    panels = figure.subplots(1, len(comparison.rows), squeeze=False)[0]
    handles = {}
    for panel, (case, row) in zip(panels, comparison.rows.items(), strict=True):
        best = min(result.metrics["inertia"] for result in row.values())
        points = {
            name: (r.seconds, 100 * (r.metrics["inertia"] / best - 1)) for name, r in row.items()
        }
        curve = sorted(points[name] for name in points if name.startswith(SUBJECT_PREFIX))
        (handles["train_codebook"],) = panel.plot(*zip(*curve, strict=True), "o-", color="black")
        for index, name in enumerate(comparison.measured_names):
            if name in points and not name.startswith(SUBJECT_PREFIX):
                marker = "sD^v<>P"[index % 7]
                (handles[name],) = panel.plot(*points[name], marker, color=f"C{index}")
        panel.set(xscale="log", title=case, xlabel="seconds")
        panel.tick_params(which="minor", labelbottom=False)
    panels[0].set_ylabel("inertia above the best, %")
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    json_path = Path(sys.argv[1])
    training = Report.load_json(json_path).comparisons["test_training"]
    print(format_table(training))
    draw_tradeoff(training, json_path.with_name("tradeoff.svg"))
