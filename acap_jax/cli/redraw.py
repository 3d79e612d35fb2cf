"""The `acap-redraw` command."""

import argparse
import dataclasses
from pathlib import Path

from acap_jax.cli.main import one_line_errors


def main() -> None:
    parser = argparse.ArgumentParser(
        "acap-redraw",
        description="Make a finished run's tables, plots and study again. Nothing is simulated, "
        "and what is not given is as the run had it.",
    )
    parser.add_argument("folder", type=Path, help="it holds a results.nc")
    parser.add_argument("--study", help="such as theorem1")
    parser.add_argument("--band", help="simultaneous, pointwise or quantiles")
    parser.add_argument("--axes", help="linear or log")
    parser.add_argument("--window", type=int, help="also draw the error over so many last slots")
    args = parser.parse_args()
    with one_line_errors():
        from acap_jax.analysis.naming import nan_notices
        from acap_jax.analysis.outputs import Drawing, write_outputs
        from acap_jax.analysis.plots import Plot
        from acap_jax.analysis.studies import STUDIES
        from acap_jax.core.settings import one_of
        from acap_jax.results.file import load_results

        results = load_results(args.folder)
        folder, kept = (
            args.folder if args.folder.is_dir() else args.folder.parent,
            Drawing.of(results),
        )
        changes = {key: value for key in Plot.names() if (value := getattr(args, key)) is not None}
        study = one_of(*STUDIES).apply("--study", args.study) if args.study else kept.study
        drawing = Drawing(dataclasses.replace(kept.plot, **changes), study)
        print(write_outputs(results, folder, drawing), *nan_notices(results), sep="\n")
        print(f"These are the stored results, drawn again in {folder}")
