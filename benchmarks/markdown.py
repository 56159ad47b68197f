"""Markdown tables of a `Comparison`."""

from statistics import geometric_mean

from .comparison import FASTEST_PEER


def format_comparison(comparison):
    metric_names = dict.fromkeys(
        name
        for row in comparison.rows.values()
        for measurement in row.values()
        for name in measurement.metrics
    )
    notes = [
        f"{name} {note}" for name in comparison.measured_names if (note := comparison.notes[name])
    ]
    sections = [
        f"### {comparison.title}",
        f"Median time of the repeats; in parentheses, its ratio to that of {comparison.subject}.",
        format_time_table(comparison),
        *(
            format_metric_table(comparison, name, show_difference=index == 0)
            for index, name in enumerate(metric_names)
        ),
        "\n".join(f"- {note}." for note in [*notes, *comparison.timeouts]),
    ]
    return "\n\n".join(filter(None, sections))


def format_summary(comparison):
    """Tabulate the geometric mean and the worst case of each speedup and of the inertia."""
    columns = {"cases": {}, "geometric mean": {}, "worst": {}, "worst case": {}}

    def add_row(label, ratios, select_worst, format_ratio):
        worst_case = select_worst(ratios, key=ratios.get)
        columns["cases"][label] = str(len(ratios))
        columns["geometric mean"][label] = format_ratio(geometric_mean(ratios.values()))
        columns["worst"][label] = format_ratio(ratios[worst_case])
        columns["worst case"][label] = worst_case

    for peer, speedups in comparison.compute_speedups().items():
        add_row(f"speedup over {peer}", speedups, min, format_speedup)
    if ratios := comparison.compute_inertia_ratios():
        add_row(f"inertia relative to {comparison.baseline}", ratios, max, format_difference)
    return format_table(comparison.title, columns["cases"], columns) if columns["cases"] else ""


def format_time_table(comparison):
    speedups = comparison.compute_speedups()
    columns = {name: {} for name in comparison.measured_names}
    seed_counts = {}
    for case, row in comparison.rows.items():
        seed_counts[case] = str(max(measurement.seed_count for measurement in row.values()))
        for name, measurement in row.items():
            columns[name][case] = format_seconds(measurement.seconds)
            if case in speedups.get(name, ()):
                columns[name][case] += f" ({format_speedup(speedups[name][case])})"
    if FASTEST_PEER in speedups:
        columns[FASTEST_PEER] = {
            case: format_speedup(speedup) for case, speedup in speedups[FASTEST_PEER].items()
        }
    if set(seed_counts.values()) != {"1"}:
        columns["seeds"] = seed_counts
    return format_table("time", comparison.rows, columns)


def format_metric_table(comparison, metric_name, show_difference):
    columns = {name: {} for name in comparison.measured_names}
    for case, row in comparison.rows.items():
        values = {
            name: measurement.metrics[metric_name]
            for name, measurement in row.items()
            if metric_name in measurement.metrics
        }
        baseline_value = values.get(comparison.baseline)
        for name, value in values.items():
            columns[name][case] = f"{value:.6g}" if show_difference else f"{value:.4g}"
            if show_difference and name != comparison.baseline and baseline_value:
                columns[name][case] += f" ({format_difference(value / baseline_value)})"
    return format_table(metric_name, comparison.rows, columns)


def format_seconds(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.2f} s"


def format_speedup(ratio):
    return f"{ratio:.0f}×" if ratio >= 99.95 else f"{ratio:#.3g}×"


def format_difference(ratio):
    return f"{ratio - 1:+z.2%}"


def format_table(label_header, labels, columns):
    """Format ``{header: {row label: text}}``, padded to align in a terminal."""
    lines = [[label_header, *columns]]
    lines += [[label, *(cells.get(label, "") for cells in columns.values())] for label in labels]
    label_width, *widths = (max(3, *map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * label_width, *("-" * (width - 1) + ":" for width in widths)])
    padded = [
        [label.ljust(label_width), *map(str.rjust, cells, widths, strict=True)]
        for label, *cells in lines
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)
