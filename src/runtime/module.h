/* Adjusts the C code that Cython generates for each module. */
#pragma once
#include <Python.h>

/* The tiles rely on inlining for constant propagation of their arguments. */
#undef CYTHON_INLINE
#define CYTHON_INLINE inline __attribute__((always_inline, unused))

/* A kernel is cythonized once, as _kmeans_fast.kernels.NAME, and compiled for each instruction set
 * as _kmeans_fast.INSTRUCTION_SET.NAME. Resolve its cimports within its own instruction set. */
#if defined(INSTRUCTION_SET)
static inline PyObject *import_for_instruction_set(const char *name) {
    static const char prefix[] = "_kmeans_fast.kernels.";
    char resolved[128];
    if (strncmp(name, prefix, sizeof prefix - 1) != 0) return PyImport_ImportModule(name);
    snprintf(resolved, sizeof resolved, "_kmeans_fast." Py_STRINGIFY(INSTRUCTION_SET) ".%s", name + sizeof prefix - 1);
    return PyImport_ImportModule(resolved);
}
#define PyImport_ImportModule import_for_instruction_set
#endif
