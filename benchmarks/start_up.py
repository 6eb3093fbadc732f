"""`medvqa --help`, from start to exit."""

from benchmarks.timing import seconds
from tests.support.servers import medvqa

if __name__ == "__main__":
    print(f"medvqa --help: {seconds(medvqa, '--help', times=9):.2f} s (target 0.5 s)")
