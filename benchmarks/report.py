"""A set of comparisons, saved as JSON, Markdown and a chart.

``python -m benchmarks.report DIRECTORY/NAME.json`` draws the chart of an interrupted run.
"""

import json
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .comparison import Comparison, Measurement
from .markdown import format_comparison, format_summary


@dataclass
class Report:
    """``comparisons`` is keyed by test function, and ``versions`` by implementation."""

    machine: str
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)

    @classmethod
    def load_json(cls, path):
        report = cls(**json.loads(path.read_text(encoding="utf-8")))
        for test_name, fields in report.comparisons.items():
            for row in fields["rows"].values():
                row.update({name: Measurement(**values) for name, values in row.items()})
            report.comparisons[test_name] = Comparison(**fields)
        return report

    def format_markdown(self):
        comparisons = [comparison for comparison in self.comparisons.values() if comparison.rows]
        environment = "; ".join(filter(None, [self.machine, *self.versions.values()]))
        sections = [
            *map(format_summary, comparisons),
            *map(format_comparison, comparisons),
            f"{environment}.",
        ]
        return "\n\n".join(filter(None, sections)) + "\n"

    def save_tables(self, path):
        """Write ``path`` with the suffixes .json and .md, each atomically."""
        path.parent.mkdir(parents=True, exist_ok=True)
        contents = {".json": json.dumps(asdict(self), indent=1), ".md": self.format_markdown()}
        for suffix, text in contents.items():
            temporary_path = path.with_suffix(".tmp")
            temporary_path.write_text(text, encoding="utf-8")
            temporary_path.replace(path.with_suffix(suffix))

    def save_chart(self, path):
        from .chart import draw_chart

        if comparisons := [item for item in self.comparisons.values() if item.compute_speedups()]:
            draw_chart(comparisons, path.with_suffix(".svg"))


if __name__ == "__main__":
    json_path = Path(sys.argv[1])
    Report.load_json(json_path).save_chart(json_path)
