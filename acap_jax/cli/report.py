"""The `acap-report` command."""

import argparse
import itertools
from pathlib import Path

from acap_jax.cli.main import one_line_errors
from acap_jax.core.errors import InputError


def main() -> None:
    parser = argparse.ArgumentParser(
        "acap-report", description="Compare finished runs on one page."
    )
    parser.add_argument(
        "runs", nargs="+", type=Path, help="folders that hold a results.nc, or trials 0, 1, ..."
    )
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        help="a new or empty folder (default: report, in the first run's folder)",
    )
    parser.add_argument(
        "--band", default="simultaneous", choices=["simultaneous", "pointwise", "quantiles"]
    )
    parser.add_argument("--window", type=int, help="also draw the error over so many last slots")
    args = parser.parse_args()
    with one_line_errors():
        from acap_jax.analysis.naming import check_metric
        from acap_jax.analysis.plots import Plot
        from acap_jax.analysis.report import page, runs
        from acap_jax.core.storage import replacing

        window = Plot(window=args.window).window
        results = runs.join(args.runs, error_curves=bool(window))
        if window:
            check_metric(results, "error")
        folder = args.out or _new_folder(
            args.runs[0] if args.runs[0].is_dir() else args.runs[0].parent
        )
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty: give --out a new folder")
        folder.mkdir(parents=True, exist_ok=True)
        markup = page.build(results, folder, args.band, window)
        with replacing(folder / "report.html") as partial:
            partial.write_text(markup, encoding="utf-8")
        print(f"The report is {folder / 'report.html'}")


def _new_folder(run: Path) -> Path:
    names = itertools.chain(["report"], (f"report-{n}" for n in itertools.count(2)))
    return next(run / name for name in names if not (run / name).exists())
