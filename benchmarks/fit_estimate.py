"""Fit the estimate to Tenstorrent's published op timings, and test it on each network by leaving that one out.

FOLDER holds the profiler's CSV files, as in tests/data of tenstorrent/tt-perf-report.
"""

import argparse
import itertools
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_heading, print_row
from scipy.optimize import nnls

from tt_sceneseg.cost import timing
from tt_sceneseg.cost.work import PRODUCT_KINDS, Operand, Work, stock_work

NETWORK_BY_FILE = {
    "bh_p100_dlv3": "DeepLabV3",
    "bh20_oft": "OFT",
    "ops_perf_results_2025_09_18_11_39_20": "OFT",
    "bh_8xp150_deepseek_v3_d_p": "DeepSeek layer",
    "bh_64_clip_encoder_1": "CLIP encoder",
}
ONLY_FOR_TESTING = "CLIP encoder"  # no weight is fitted to it
SOURCE = "tests/data of github.com/tenstorrent/tt-perf-report at 00b7324, Apache-2.0"
DURATION = "DEVICE KERNEL DURATION [ns]"
REWEIGHTINGS = 10
# No network of the data runs one matmul at two fidelities, and a free fit gives the fidelity no cost at all. So it must
# cost at least this much. With more, the networks that are left out are estimated worse.
LEAST_WEIGHTS = {"compute_ns": 0.25}


def operands(row: pd.Series, side: str) -> list[Operand]:
    """Read a program's tensors from its row. `side` is INPUT or OUTPUT."""
    tensors = []
    for index in itertools.count():
        name = f"{side}_{index}"
        dtype = row.get(f"{name}_DATATYPE")
        if pd.isna(dtype):
            break
        sizes = (row[f"{name}_{axis}_PAD[LOGICAL]"] for axis in "WZYX")  # each is written as "padded[logical]"
        padded_shape = tuple(int(re.match(r"\d+", size)[0]) for size in sizes)
        is_tiled = row[f"{name}_LAYOUT"] == "TILE"
        tensors.append(Operand(padded_shape, dtype, is_tiled, row[f"{name}_MEMORY"]))
    return tensors


def programs(folder: Path) -> pd.DataFrame:
    """Return a row for each program that the files have a time for, with its counted work."""
    records = []
    for file, network in NETWORK_BY_FILE.items():
        table = pd.read_csv(next(folder.glob(f"{file}.csv*")))
        for _, row in table[table[DURATION] > 0].iterrows():
            inputs = operands(row, "INPUT")
            outputs = operands(row, "OUTPUT")
            cores = int(row["CORE COUNT"])
            work = stock_work(row["OP CODE"], inputs, outputs, row["MATH FIDELITY"], cores, str(row["ATTRIBUTES"]))
            records.append({"network": network, "file": file, "kind": work.kind, "work": work, "ns": row[DURATION]})
    return pd.DataFrame(records)


def fit(measured: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Return the weights of the terms for each kind of op."""
    fitted_to = measured[measured["network"] != ONLY_FOR_TESTING]
    return {kind: fit_kind(rows) for kind, rows in fitted_to.groupby("kind")}


def fit_kind(measured: pd.DataFrame) -> dict[str, float]:
    """Find the weights that make the relative error least. None is negative, or below its LEAST_WEIGHTS.

    Each file counts the same, and in a file each shape counts once.
    """
    shapes = measured.groupby(["file", "work"], sort=False, as_index=False)["ns"].median()
    terms = pd.DataFrame(map(timing.terms, shapes["work"]))
    least_weights = np.array([LEAST_WEIGHTS.get(name, 0.0) for name in terms])
    known_ns = terms @ least_weights + shapes["work"].map(timing.vector_ns)
    importance = shapes.groupby("file")["ns"].transform("size") ** -0.5
    # Each error is divided by the geometric mean of the measured and the estimated time, so that too high and too low
    # cost alike. That depends on the weights, so the fit is repeated.
    scale = shapes["ns"]
    for _ in range(REWEIGHTINGS):
        scaled_terms = terms.mul(importance / scale, axis=0)
        further_weights, _residual = nnls(scaled_terms, (shapes["ns"] - known_ns) * importance / scale, maxiter=1000)
        estimated_ns = (known_ns + terms @ further_weights).clip(lower=1)
        scale = np.sqrt(shapes["ns"] * estimated_ns)
    weights = least_weights + further_weights
    return {name: float(f"{weight:.4g}") for name, weight in zip(terms, weights, strict=True)}


def kernel_ns(work: Work, weights: dict[str, dict[str, float]]) -> float:
    return sum(timing.kernel_costs(work, weights[work.kind]).values())


def print_errors_when_left_out(measured: pd.DataFrame) -> None:
    """Print for each network how well it is estimated by a fit to the others."""
    print_heading(["left out", "its time in covered ops", "estimated over measured", "median factor: conv", "matmul"])
    for network, rows in measured.groupby("network"):
        weights = fit(measured[measured["network"] != network])
        covered = rows[rows["kind"].isin(list(weights))]
        estimated = pd.Series([kernel_ns(work, weights) for work in covered["work"]], covered.index)
        factors = np.exp(np.abs(np.log(estimated / covered["ns"])))  # 2 for twice the time, and for half of it
        median_factors = factors.groupby(covered["kind"]).median()
        print_row(
            network,
            f"{covered['ns'].sum() / rows['ns'].sum():.0%}",
            f"{estimated.sum() / covered['ns'].sum():.2f}",
            *(f"{median_factors[kind]:.2f}" if kind in median_factors else "" for kind in PRODUCT_KINDS),
        )


def print_programs_below_their_floor(measured: pd.DataFrame) -> None:
    """Print the programs that took less time than their work allows, with the times of all rows of the same shapes."""
    too_fast = measured[measured["ns"] < measured["work"].map(timing.kernel_floor_ns)]
    print(f"{len(too_fast)} of {len(measured)} programs are faster than their floor:")
    for (file, work), rows in too_fast.groupby(["file", "work"], sort=False):
        alike_ns = measured.loc[(measured["file"] == file) & (measured["work"] == work), "ns"]
        spread = f"rows of these shapes take {alike_ns.min():.0f} to {alike_ns.max():.0f}"
        print(f"  {file}: {len(rows)} {work.op}, floor {timing.kernel_floor_ns(work):.0f} ns; {spread}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the figures that the product ships")
    arguments = parser.parse_args()
    measured = programs(arguments.folder)
    print_errors_when_left_out(measured)
    print_programs_below_their_floor(measured)
    if arguments.write:
        files = [file for file, network in NETWORK_BY_FILE.items() if network != ONLY_FOR_TESTING]
        fitted = {"source": SOURCE, "files": files, "kinds": fit(measured)}
        timing.FITTED.write_text(json.dumps(fitted, indent=1) + "\n")


if __name__ == "__main__":
    main()
