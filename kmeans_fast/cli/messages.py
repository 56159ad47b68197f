"""One-line errors and warnings on standard error."""

import sys


def print_message(level: str, message: object) -> None:
    print(f"kmeans-fast: {level}: {' '.join(str(message).split())}", file=sys.stderr)


def report_error(message: object, status: int = 1) -> int:
    """Print `message`, and return the exit `status`."""
    print_message("error", message)
    return status
