"""The measurements of one benchmark function, and the ratios between them."""

from dataclasses import dataclass, field

FASTEST_PEER = "fastest peer"


@dataclass
class Measurement:
    """One implementation on one case."""

    seconds: float
    seed_count: int
    metrics: dict[str, float]


@dataclass
class Comparison:
    """``notes`` has a key for every implementation: the subject, the baseline, other peers."""

    title: str
    notes: dict[str, str]
    rows: dict[str, dict[str, Measurement]] = field(default_factory=dict)
    timeouts: list[str] = field(default_factory=list)

    @property
    def subject(self):
        return next(iter(self.notes))

    @property
    def baseline(self):
        return next(iter([*self.notes][1:]), None)

    @property
    def measured_names(self):
        return [name for name in self.notes if any(name in row for row in self.rows.values())]

    def compute_speedups(self):
        """Return ``{peer: {case: speedup}}``, with ``FASTEST_PEER`` if several peers ran."""
        subject, *peers = self.notes
        speedups, minimums = {}, {}
        for peer in peers:
            for case, row in self.rows.items():
                if subject in row and peer in row:
                    speedup = row[peer].seconds / row[subject].seconds
                    speedups.setdefault(peer, {})[case] = speedup
                    minimums[case] = min(speedup, minimums.get(case, speedup))
        return speedups | {FASTEST_PEER: minimums} if len(speedups) > 1 else speedups

    def compute_inertia_ratios(self):
        """Return ``{case: the subject's inertia / the baseline's}`` where both are positive."""
        ratios = {}
        for case, row in self.rows.items():
            inertia = {name: result.metrics.get("inertia") for name, result in row.items()}
            if inertia.get(self.subject) and inertia.get(self.baseline):
                ratios[case] = inertia[self.subject] / inertia[self.baseline]
        return ratios
