"""Counts the kernels in ttnn's package that have no statement which the check on races cannot follow.

The count is made from their text, with their headers written in. A statement counts even if a define leaves it out.
"""

from collections import Counter

from common import print_heading, print_row

from tt_sceneseg.hardware import ttnn_release
from tt_sceneseg.program.instrument import kernels, sites

NOT_MAIN = ("ccl", "experimental")  # kernels for several chips, and those that ttnn itself calls experimental


def main():
    operations = ttnn_release.folder() / "ttnn" / "cpp" / "ttnn" / "operations"
    found, followed = Counter(), Counter()
    for path in sorted(operations.rglob("*.cpp")):
        if "kernel_main" not in path.read_text():
            continue
        family = path.relative_to(operations).parts[0]
        group = family if family in NOT_MAIN else "main"
        unfollowed = sites.unseen_statements(kernels.whole_text(path))
        found[group] += 1
        followed[group] += not unfollowed
        if unfollowed and group == "main":
            print(f"{path.name}: {unfollowed[0].code}")
    print_heading(["kernels", "in the package", "wholly followed", "share"])
    for group, count in found.most_common():
        print_row(group, count, followed[group], f"{followed[group] / count:.1%}")


if __name__ == "__main__":
    main()
