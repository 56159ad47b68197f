from helpers.study import run_cli, shoppers_path, write_text  # noqa: F401
