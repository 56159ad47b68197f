"""The command line's arguments. Their names are those of `analyze`."""

import argparse
from typing import TYPE_CHECKING, Any, NoReturn

from kmeans_fast import __version__
from kmeans_fast.cli import run

if TYPE_CHECKING:
    from kmeans_fast._io import Parameter

_EXAMPLES = """examples:
  kmeans-fast demo
  kmeans-fast cluster customers.csv --out study
  kmeans-fast cluster wine.data --exclude 1 --pca 2 --k-range 2:9 --out wine
  kmeans-fast predict study/model.json new_customers.csv
  kmeans-fast compare study/model.json may.csv june.csv --id-column id
  kmeans-fast fit shards/*.parquet --k 1024 --metric cosine --out clusters
  kmeans-fast run script.py"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"kmeans-fast: error: {message} (see {self.prog} --help)\n")


class _AppendColumns(argparse.Action):
    """Joins the values of a repeated option with commas."""

    def __call__(self, parser: Any, namespace: Any, value: Any, option: Any = None) -> None:
        previous = getattr(namespace, self.dest, None)
        setattr(namespace, self.dest, f"{previous},{value}" if previous else value)


def _parse_seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise argparse.ArgumentTypeError(f"{text!r} is not an integer from 0 to 2**32 - 1")
    return int(text)


def _parse_size(text: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None


def format_option(parameter: Parameter) -> str:
    """Format a parameter of `analyze` as the command line takes it, for an error message."""
    option = f"--{parameter.name.replace('_', '-')}"
    return option if parameter.value is None else f"{option} {parameter.value}"


def build_parser() -> argparse.ArgumentParser:
    """Return the parser. An option that is not given is absent, so `analyze` supplies defaults."""
    parser = _Parser(
        prog="kmeans-fast",
        description="Cluster a table with k-means, choose k, and explain the result.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"kmeans-fast {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")

    def add_command(name: str, help_text: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=help_text, description=help_text, argument_default=argparse.SUPPRESS
        )

    cluster = add_command("cluster", "cluster a table and explain the clusters")
    _add_table_arguments(cluster)
    _add_study_arguments(cluster)
    _add_size_arguments(cluster)
    _add_report_arguments(cluster)
    _add_output_arguments(
        cluster, "DIRECTORY", "write the labeled table, profiles, figures, model and report"
    )

    predict = add_command("predict", "label new rows with a saved model")
    predict.add_argument(
        "model_path", metavar="model", help="the model.json of a study, or its directory"
    )
    _add_table_arguments(predict, default_missing="as in training")
    _add_output_arguments(
        predict,
        "PATH",
        "write to this .csv, .tsv, .xlsx or .parquet file, or directory (default: print CSV)",
    )

    compare = add_command("compare", "count the rows that changed cluster between two periods")
    compare.add_argument("model_path", metavar="model", help="as for predict")
    compare.add_argument("before", help="the table of the first period")
    compare.add_argument("after", help="the table of the second period")
    compare.add_argument(
        "--id-column", metavar="A", help="identifies a row in both tables (default: by its name)"
    )
    _add_reading_arguments(compare, default_missing="as in training")
    _add_output_arguments(compare, "PATH", "write each identifier's two clusters to this table")

    _add_fit_arguments(add_command("fit", "cluster vectors as they are, and write .npy files"))

    demo = add_command("demo", "run the whole study on the Wine data")
    _add_output_arguments(demo, "DIRECTORY", "write the report and the other files")

    run.add_arguments(add_command("run", "run a Python script or module with scikit-learn patched"))
    return parser


def _add_table_arguments(
    parser: argparse.ArgumentParser, default_missing: str = "observed"
) -> None:
    parser.add_argument(
        "data", metavar="table", help="a CSV, TSV, text, workbook, Parquet or .npy file"
    )
    _add_reading_arguments(parser, default_missing)


def _add_reading_arguments(parser: argparse.ArgumentParser, default_missing: str) -> None:
    add_argument = parser.add_argument_group("reading").add_argument
    add_argument(
        "--sheet", help="a workbook's sheet, by name or position (default: the first with a table)"
    )
    add_argument("--encoding", help="such as gbk, cp1252 or utf-16 (default: utf-8)")
    add_argument(
        "--separator", metavar="CHAR", help="one character, tab or space (default: detected)"
    )
    add_argument(
        "--decimal", metavar="CHAR", help="the decimal separator, . or , (default: detected)"
    )
    add_argument(
        "--header", type=int, metavar="ROW", help="the row of names, 0 for none (default: detected)"
    )
    add_argument(
        "--missing",
        choices=("observed", "median", "zero", "drop", "error"),
        help="assign an incomplete row by its observed values, fill in the median or 0, leave it "
        f"unlabeled, or stop (default: {default_missing})",
    )
    add_argument(
        "--summary-rows", choices=("exclude", "keep"), help="totals and averages (default: exclude)"
    )


def _add_study_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument_group("columns, by name or by position from 1").add_argument
    add_argument(
        "--columns",
        action=_AppendColumns,
        metavar="A,B,...",
        help="the columns to cluster; text is one-hot encoded "
        "(default: all numeric ones but identifiers, constants and empty ones)",
    )
    add_argument("--exclude", action=_AppendColumns, metavar="A,B,...", help="columns to leave out")
    add_argument(
        "--name-column", metavar="A", help="names the rows in the report (default: detected)"
    )
    add_argument(
        "--scatter", metavar="A,B", help="the scatter plot's axes (default: principal components)"
    )

    add_argument = parser.add_argument_group("preprocessing").add_argument
    add_argument(
        "--missing-values",
        action=_AppendColumns,
        metavar="CODES",
        help="numbers that mean missing, such as -999,age=99, or none (default: detected)",
    )
    add_argument(
        "--transform",
        choices=("auto", "log", "none"),
        help="put skewed, all or no columns on a log scale (default: auto)",
    )
    add_argument(
        "--outliers",
        choices=("flag", "keep"),
        help="only label and flag isolated extreme rows, or fit them too (default: flag)",
    )
    add_argument(
        "--categorical",
        choices=("balanced", "scaled"),
        help="limit the weight of binary and text columns and pool rare categories, or scale each "
        "indicator as a number (default: balanced)",
    )
    add_argument(
        "--coordinates",
        metavar="LAT,LON",
        help="the columns of a position on the sphere, or none (default: by their names)",
    )
    add_argument(
        "--date-order",
        choices=("auto", "dmy", "mdy", "ymd", "none"),
        help="of the dates in --columns; none reads them as categories (default: auto)",
    )

    add_argument = parser.add_argument_group("clustering").add_argument
    add_argument(
        "--scale", choices=("standard", "minmax", "robust", "none"), help="default: standard"
    )
    add_argument("--pca", type=int, metavar="N", help="cluster on N principal components")
    add_argument(
        "--k", "-k", type=int, metavar="N", help="the number of clusters (default: chosen)"
    )
    add_argument(
        "--k-range", metavar="A:B", help="choose k from A to B inclusive (default: automatic)"
    )
    add_argument("--init", choices=("k-means++", "random", "farthest"), help="default: k-means++")
    add_argument("--seed", type=_parse_seed, metavar="N", help="default: 0")


def _add_fit_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument("inputs", nargs="+", metavar="INPUT", help=".npy or Parquet files, in row order")
    add_argument("--k", "-k", type=int, required=True, metavar="N", help="the number of clusters")
    add_argument(
        "--out",
        "-o",
        required=True,
        metavar="DIRECTORY",
        help="write centers.npy, labels.npy and distances.npy",
    )
    add_argument("--metric", choices=("euclidean", "cosine"), help="default: euclidean")
    add_argument("--column", metavar="NAME", help="the Parquet column (default: the only list)")
    add_argument(
        "--effort",
        choices=("low", "medium", "high"),
        help="train the centers on a sample, as train_codebook does (default: a full fit)",
    )
    add_argument("--seed", type=_parse_seed, metavar="N", help="default: 0")


def _add_size_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument_group("sizes, in rows or in summed weight").add_argument
    add_argument("--size-min", type=_parse_size, metavar="N", help="the smallest size of a cluster")
    add_argument("--size-max", type=_parse_size, metavar="N", help="the largest size of a cluster")
    add_argument("--equal-size", action="store_true", help="give every cluster the same size")
    add_argument("--weight-column", metavar="A", help="each row's weight in the centers and sizes")


def _add_report_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument_group("report").add_argument
    add_argument("--names", metavar="A,B,...", help="a name for each cluster, from cluster 0")
    add_argument(
        "--profile-columns",
        action=_AppendColumns,
        metavar="A,B,...",
        help="other columns to profile, or none (default: measurements and common categories)",
    )
    add_argument(
        "--total-column",
        action=_AppendColumns,
        metavar="A",
        help="describe each cluster by its share of this sum (default: a column such as revenue)",
    )
    add_argument(
        "--similar-to",
        metavar="NAME",
        help="list and mark the rows nearest to NAME, or to 'row 12'",
    )
    add_argument(
        "--workbook",
        action="store_true",
        help="also write clusters.xlsx, with data, summary and profile sheets",
    )


def _add_output_arguments(parser: argparse.ArgumentParser, metavar: str, help_text: str) -> None:
    add_argument = parser.add_argument_group("output").add_argument
    add_argument("--out", "-o", metavar=metavar, help=help_text)
    add_argument(
        "--json", dest="as_json", action="store_true", help="print one JSON object and nothing else"
    )
