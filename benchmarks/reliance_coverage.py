"""How often the interval of image reliance holds the truth, for entries whose reliance is known."""

import sys

from tests.support.populations import DESIGNS, coverage

SMALLEST = {"control rows, 6 pairs": {"cases": 120, "asked": 2, "repeating": 0}}

if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 1000
    for name, design in (DESIGNS | SMALLEST).items():
        shares = (f"{coverage(trials, looks=looks, **design):.1%}" for looks in (0, 0.4, 0.9))
        print(f"{name}: {', '.join(shares)} for entries that look at 0, 40 and 90% of the rows", flush=True)
