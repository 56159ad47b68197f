"""The current partition of all rows, and the copying of regions out of it and back."""

from _kmeans_fast.kernels.distance cimport compute_sq_distance
from _kmeans_fast.kernels.local_search.clusters cimport Clusters, Points, copy_cluster
from _kmeans_fast.kernels.local_search.hartigan cimport MAX_REGION_CLUSTERS, Region


cdef enum:
    NO_CLUSTER = -1
    END_OF_LIST = -1

cdef struct Partition:
    Points points
    Py_ssize_t k
    Clusters clusters
    int* first_rows  # the head of each cluster's linked list of rows
    int* next_rows
    int* changed_labels  # the clusters that the current batch of trials has changed
    Py_ssize_t n_changed


cdef inline void link_row(Partition* partition, int row, int label) noexcept nogil:
    partition.next_rows[row] = partition.first_rows[label]
    partition.first_rows[label] = row


cdef inline double compute_center_sq_distance(
    const Partition* partition, int label, int other
) noexcept nogil:
    cdef const double* centers = partition.clusters.centers
    cdef Py_ssize_t stride = partition.points.stride, d = partition.points.n_features
    return compute_sq_distance(centers + label * stride, centers + other * stride, d)


cdef inline void find_neighbors(
    const Partition* partition, int label, int* neighbors
) noexcept nogil:
    """Write `label`, then the nearest clusters in order; up to MAX_REGION_CLUSTERS + 1 items."""
    cdef double[MAX_REGION_CLUSTERS + 1] sq_distances
    cdef double sq_distance
    cdef int other, i, count = 0
    for other in range(partition.k):
        sq_distance = -1 if other == label else compute_center_sq_distance(partition, label, other)
        i = count
        while i > 0 and sq_distance < sq_distances[i - 1]:
            sq_distances[i], neighbors[i] = sq_distances[i - 1], neighbors[i - 1]
            i -= 1
        sq_distances[i], neighbors[i] = sq_distance, other
        count = min(count + 1, MAX_REGION_CLUSTERS)


cdef inline void select_region(
    const Partition* partition, Region* region, int first_label, int second_label
) noexcept nogil:
    """Select the two clusters, at local indices 0 and 1, and then their neighbors alternately.

    `second_label` may be NO_CLUSTER.
    """
    cdef int[2][MAX_REGION_CLUSTERS + 1] neighbors
    cdef int rank, side, index, label, n_sides = 1 if second_label == NO_CLUSTER else 2
    cdef int size = min(partition.k, MAX_REGION_CLUSTERS)
    for side in range(n_sides):
        find_neighbors(partition, second_label if side else first_label, neighbors[side])
    region.n_clusters = 0
    for rank in range(size):
        for side in range(n_sides):
            label = neighbors[side][rank]
            for index in range(region.n_clusters):
                if region.labels[index] == label:
                    break
            else:
                if region.n_clusters < size:
                    region.labels[region.n_clusters] = label
                    region.n_clusters += 1


cdef inline void load_region(const Partition* partition, Region* region) noexcept nogil:
    """Copy the selected clusters, and list their rows in order of local index."""
    cdef int index, label, row
    cdef Py_ssize_t n_rows = 0
    for index in range(region.n_clusters):
        label = region.labels[index]
        copy_cluster(&region.clusters, index, &partition.clusters, label, partition.points.stride)
        row = partition.first_rows[label]
        while row != END_OF_LIST:
            region.rows[n_rows], region.local_labels[n_rows] = row, index
            n_rows += 1
            row = partition.next_rows[row]
    region.n_rows, region.changed_mask = n_rows, 0


cdef inline void commit_region(Partition* partition, const Region* region) noexcept nogil:
    """Apply the region's changes, unless this batch has already changed one of those clusters."""
    cdef Py_ssize_t i, stride = partition.points.stride
    cdef int index, label
    for index in range(region.n_clusters):
        for i in range(partition.n_changed if region.changed_mask >> index & 1 else 0):
            if partition.changed_labels[i] == region.labels[index]:
                return
    for index in range(region.n_clusters):
        if region.changed_mask >> index & 1:
            label = partition.changed_labels[partition.n_changed] = region.labels[index]
            partition.n_changed += 1
            partition.first_rows[label] = END_OF_LIST
            copy_cluster(&partition.clusters, label, &region.clusters, index, stride)
    for i in range(region.n_rows):
        if region.changed_mask >> region.local_labels[i] & 1:
            link_row(partition, region.rows[i], region.labels[region.local_labels[i]])
