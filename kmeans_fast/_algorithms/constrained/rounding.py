"""Gives each row that the linear program has split to one of its clusters."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

type Shares = Mapping[int, Sequence[int]]  # each split row's amount in every cluster
type _Transfer = tuple[int, int, int]  # row, source cluster, target cluster


def round_shares(shares: Shares) -> dict[int, int]:
    """Return a label for each row, such that no cluster's size changes by a whole row's amount.

    This is dependent rounding (Gandhi et al. 2006). A transfer along a cycle or a maximal path
    removes a share, and changes only the sizes of clusters that hold a single split row.
    """
    amounts = {
        row: {cluster: amount for cluster, amount in enumerate(row_shares) if amount}
        for row, row_shares in shares.items()
    }
    rows_by_cluster: dict[int, set[int]] = defaultdict(set)
    for row, clusters in amounts.items():
        for cluster in clusters:
            rows_by_cluster[cluster].add(row)
    while any(rows_by_cluster.values()):
        forward = _find_cycle_or_maximal_path(amounts, rows_by_cluster)
        backward = [(row, target, source) for row, source, target in forward]
        step, transfers = min(
            (min(amounts[row][source] for row, source, _ in transfers), transfers)
            for transfers in (forward, backward)
        )
        for row, source, target in transfers:
            amounts[row][source] -= step
            amounts[row][target] += step
            if amounts[row][source] == 0:
                del amounts[row][source]
                rows_by_cluster[source].remove(row)
            if len(amounts[row]) == 1:
                rows_by_cluster[target].remove(row)
    return {row: cluster for row, (cluster,) in amounts.items()}


def _find_cycle_or_maximal_path(
    amounts: dict[int, dict[int, int]], rows_by_cluster: dict[int, set[int]]
) -> list[_Transfer]:
    """Return transfers of distinct rows. A path starts and ends at clusters with one split row."""
    _, cluster = min((len(rows), cluster) for cluster, rows in rows_by_cluster.items() if rows)
    transfers: list[_Transfer] = []
    index_by_cluster: dict[int, int] = {}
    index_by_row: dict[int, int] = {}
    row = -1
    while cluster not in index_by_cluster:
        other_rows = rows_by_cluster[cluster] - {row}
        if not other_rows:
            return transfers
        row = min(other_rows)
        if (index := index_by_row.get(row)) is not None:
            return [(row, cluster, transfers[index][2]), *transfers[index + 1 :]]
        index_by_cluster[cluster] = index_by_row[row] = len(transfers)
        source, cluster = cluster, min(amounts[row].keys() - {cluster})
        transfers.append((row, source, cluster))
    return transfers[index_by_cluster[cluster] :]
