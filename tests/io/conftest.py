from helpers.study import write_text  # noqa: F401
