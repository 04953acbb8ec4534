"""How often `compare` on `cpu` calls unchanged code worse, and how often it finds a kernel that is 1.5 times slower."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

from common import print_heading, print_row
from support.repositories import commit, repository, slowed

from tt_sceneseg.commits.turns import compare
from tt_sceneseg.harness.options import Options, Patience
from tt_sceneseg.results.analysis.comparison import WORSE

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--count", type=int, default=20)
parser.add_argument("--budget", type=float, default=Patience().budget)
parser.add_argument("--only", choices=["same", "slower"])
given = parser.parse_args()
print_heading(["head", "comparisons", "exit 1", "the kernel's verdicts", "mean turns"])
with tempfile.TemporaryDirectory() as folder:
    options = Options(
        backend="cpu", weights="seeded", variant=["kernel"], probe=[str(repository(Path(folder), slowed(10)))]
    )
    heads = {"same": f"# A comment.\n{slowed(10)}", "slower": slowed(15)}
    commits = {name: commit(Path(folder), kernel) for name, kernel in heads.items()}
    for name in [given.only] if given.only else commits:
        head = commits[name]
        found = [compare("main~2", head, options, Patience(budget=given.budget), str) for _ in range(given.count)]
        verdicts = Counter(each.verdict for one in found for each in one.differences if each.key[2] == "kernel")
        worse = sum(one.verdict.startswith(WORSE.upper()) for one in found)
        print_row(name, given.count, worse, dict(verdicts), sum(one.turns for one in found) / given.count)
