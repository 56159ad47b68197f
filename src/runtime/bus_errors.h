/* Recovers from SIGBUS in registered address ranges by mapping zero pages over the missing ones.
 * Every function but the signal handler is called with the GIL. */
#pragma once
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

/* Nodes are reused and never freed, so that the handler can traverse the list without a lock. */
typedef struct Range {
    struct Range *next;
    uintptr_t start, stop;
    atomic_int is_active, has_faulted;
} Range;

static Range *_Atomic ranges;
static int active_count;

#if defined(_WIN32) /* a mapped file cannot be truncated */
static void install_handler(void) {}
static void uninstall_handler(void) {}
#else
#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static struct sigaction previous_action;
static uintptr_t page_size;

static void handle_bus_error(int number, siginfo_t *info, void *context) {
    uintptr_t page = (uintptr_t)info->si_addr & ~(page_size - 1);
    int saved_errno = errno, is_recovered = 0;
    for (Range *range = ranges; range && info->si_code > 0; range = range->next) {
        if (!range->is_active || page + page_size <= range->start || page >= range->stop) continue;
        range->has_faulted = 1;
        /* All later pages are past the end of the file too. */
        int flags = MAP_PRIVATE | MAP_ANON | MAP_FIXED;
        is_recovered = mmap((void *)page, range->stop - page, PROT_READ, flags, -1, 0) != MAP_FAILED;
    }
    errno = saved_errno;
    if (!is_recovered) {
        sigaction(SIGBUS, &previous_action, NULL);
        raise(number);
    }
}

static void install_handler(void) {
    struct sigaction action = {.sa_sigaction = handle_bus_error, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    page_size = sysconf(_SC_PAGESIZE);
    sigaction(SIGBUS, &action, &previous_action);
}

static void uninstall_handler(void) { sigaction(SIGBUS, &previous_action, NULL); }
#endif

/* Returns NULL if memory is exhausted. */
static Range *register_range(uintptr_t start, uintptr_t stop) {
    Range *range = ranges;
    while (range && range->is_active) range = range->next;
    if (!range) {
        if (!(range = calloc(1, sizeof *range))) return NULL;
        range->next = ranges;
        ranges = range;
    }
    range->start = start, range->stop = stop;
    range->has_faulted = 0;
    range->is_active = 1;
    if (active_count++ == 0) install_handler();
    return range;
}

/* Returns whether a page of the range was replaced. */
static int unregister_range(Range *range) {
    range->is_active = 0;
    if (--active_count == 0) uninstall_handler();
    return range->has_faulted;
}
