"""Partitions the centers into groups of neighbors. Each row has one lower bound per group."""

from _kmeans_fast.kernels.proximity cimport sort_by_proximity
from _kmeans_fast.runtime.memory cimport allocate, ceil_div


cdef struct Groups:
    # A center's packed index is (group << index_bits) | (its index within the group).
    Py_ssize_t count
    Py_ssize_t size  # of each group but the last
    Py_ssize_t n_centers
    int index_bits
    int* order  # the labels, sorted by group
    int* label_of_packed_index
    int* group_of_label


cdef inline Py_ssize_t get_group_stop(const Groups* groups, Py_ssize_t group) noexcept nogil:
    return min((group + 1) * groups.size, groups.n_centers)


cdef inline int build_groups(
    list owner, Groups* groups, const double* centers, Py_ssize_t d, Py_ssize_t size,
    int n_threads,
) except -1:
    """Split `groups.n_centers` centers into groups of `size`. Any split gives the same labels."""
    cdef Py_ssize_t i, group, k = groups.n_centers
    groups.size, groups.count, groups.index_bits = size, ceil_div(k, size), 0
    while (<Py_ssize_t>1 << groups.index_bits) < size:
        groups.index_bits += 1
    allocate(owner, &groups.order, k)
    allocate(owner, &groups.group_of_label, k)
    allocate(owner, &groups.label_of_packed_index, groups.count << groups.index_bits)
    for i in range(k):
        groups.order[i] = i
    sort_by_proximity(groups.order, centers, k, d, size, n_threads)
    for i in range(k):
        group = i // size
        groups.group_of_label[groups.order[i]] = group
        groups.label_of_packed_index[(group << groups.index_bits) + i % size] = groups.order[i]
    return 0
