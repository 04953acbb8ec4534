"""Fit the estimate to Tenstorrent's published op timings, and test it on each network left out in turn.

FOLDER holds the profiler's CSV files, as in tests/data of tenstorrent/tt-perf-report.
"""

import argparse
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_heading, print_row
from scipy.optimize import nnls

from tt_sceneseg.cost import timing
from tt_sceneseg.cost.work import Operand, stock_work

NETWORKS = {
    "bh_p100_dlv3": "DeepLabV3",
    "bh20_oft": "OFT",
    "ops_perf_results_2025_09_18_11_39_20": "OFT",
    "bh_8xp150_deepseek_v3_d_p": "DeepSeek layer",
}
SOURCE = "tests/data of github.com/tenstorrent/tt-perf-report at 00b7324, Apache-2.0"


def operands(row: pd.Series, side: str) -> list[Operand]:
    found = []
    while pd.notna(row.get(f"{(name := f'{side}_{len(found)}')}_DATATYPE")):
        shape = tuple(int(re.match(r"\d+", row[f"{name}_{axis}_PAD[LOGICAL]"])[0]) for axis in "WZYX")
        found.append(Operand(shape, row[f"{name}_DATATYPE"], row[f"{name}_LAYOUT"] == "TILE", row[f"{name}_MEMORY"]))
    return found


def programs(folder: Path) -> pd.DataFrame:
    found = []
    for stem, network in NETWORKS.items():
        table = pd.read_csv(next(folder.glob(f"{stem}.csv*")))
        for _, row in table[table["DEVICE KERNEL DURATION [ns]"] > 0].iterrows():
            tensors = operands(row, "INPUT"), operands(row, "OUTPUT")
            work = stock_work(row["OP CODE"], *tensors, row["MATH FIDELITY"], int(row["CORE COUNT"]))
            found.append((network, stem, work.kind, work, row["DEVICE KERNEL DURATION [ns]"]))
    return pd.DataFrame(found, columns=["network", "file", "kind", "work", "ns"])


def fit(measured: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Non-negative weights that make the relative error least. Each file counts the same, and each shape once."""
    fitted = {}
    for kind, rows in measured.groupby("kind"):
        rows = rows.groupby(["file", "work"], sort=False, as_index=False)["ns"].median()
        terms = pd.DataFrame(map(timing.terms, rows["work"]))
        share = rows.groupby("file")["ns"].transform("size") ** -0.5
        scale = rows["ns"]
        for _ in range(10):  # over the geometric mean of the two times, so that too high and too low cost alike
            weights = nnls(terms.mul(share / scale, axis=0), rows["ns"] * share / scale, maxiter=1000)[0]
            scale = np.sqrt(rows["ns"] * (terms @ weights).clip(lower=1))
        fitted[kind] = {name: float(f"{weight:.4g}") for name, weight in zip(terms, weights, strict=True)}
    return fitted


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the figures that the product ships")
    arguments = parser.parse_args()
    measured = programs(arguments.folder)
    print_heading(["left out", "its time in covered ops", "estimated over measured", "median factor: conv", "matmul"])
    for network, rows in measured.groupby("network"):
        fitted = fit(measured[measured["network"] != network])
        covered = rows[rows["kind"].isin(list(fitted))]
        estimated = pd.Series([timing.kernel_ns(work, fitted[work.kind]) for work in covered["work"]], covered.index)
        factors = np.exp(np.abs(np.log(estimated / covered["ns"]))).groupby(covered["kind"]).median()
        print_row(
            network,
            f"{covered['ns'].sum() / rows['ns'].sum():.0%}",
            f"{estimated.sum() / covered['ns'].sum():.2f}",
            *(f"{factors[kind]:.2f}" if kind in factors else "" for kind in ("conv", "matmul")),
        )
    floor = measured["work"].map(timing.kernel_floor_ns)
    faster = measured[measured["ns"] < floor]
    print(f"{len(faster)} of {len(measured)} programs are faster than their compute or DRAM floor:")
    for (file, work), rows in faster.groupby(["file", "work"], sort=False):
        alike = measured.loc[(measured["file"] == file) & (measured["work"] == work), "ns"]
        spread = f"rows of these shapes take {alike.min():.0f} to {alike.max():.0f}"
        print(f"  {file}: {len(rows)} {work.op}, floor {timing.kernel_floor_ns(work):.0f} ns; {spread}")
    if arguments.write:
        timing.FITTED.write_text(
            json.dumps({"source": SOURCE, "files": list(NETWORKS), "kinds": fit(measured)}, indent=1) + "\n"
        )
