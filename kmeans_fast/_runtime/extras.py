"""Optional dependencies, and the extra that installs each."""

from importlib import import_module

_EXTRA_BY_MODULE = {
    "pandas": "tables",
    "pyarrow": "tables",
    "jinja2": "tables",
    "openpyxl": "excel",
    "python_calamine": "excel",
    "matplotlib": "plots",
}


def require_modules(purpose: str, *modules: str, extra: str | None = None) -> None:
    """Raise an ImportError with the install command unless `modules` can be imported."""
    for module in modules:
        try:
            import_module(module)
        except ImportError as error:
            command = f'pip install "kmeans-fast[{extra or _EXTRA_BY_MODULE[module]}]"'
            raise ImportError(f"{purpose} needs {module}: {command}") from error
