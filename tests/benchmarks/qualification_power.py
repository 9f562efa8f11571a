"""What two back-to-back runs of experiment=qualification would find, were the second slower by some factor.

python tests/benchmarks/qualification_power.py FIRST SECOND
"""

import sys
from dataclasses import replace
from pathlib import Path

from runner.results.compare import compare
from runner.results.run import open_run


def main(first, second):
    for worse in (0, 0.1, 0.25, 0.5, 1):
        factor = second.rows.better.astype(object).map({"lower": 1 + worse, "higher": 1 / (1 + worse)})
        slowed = replace(
            second, rows=second.rows.assign(p50=second.rows.p50 * factor.fillna(1).astype(float))
        )
        table = compare(first, slowed).table.query("better.notna() and not exact and base > 0")
        found = (table.verdict == "slower").sum()
        print(f"worse by {worse:.0%}: {found} of {len(table)} are called slower, {found / len(table):.0%}")


if __name__ == "__main__":
    main(*(open_run(Path(path)) for path in sys.argv[1:3]))
