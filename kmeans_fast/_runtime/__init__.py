"""Process-level services: the kernel loader, threads, memory limits and progress output."""
