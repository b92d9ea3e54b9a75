"""The two shape functions, and `import vizopt`.

python tests/benchmarks/micro.py
"""

import subprocess
import sys
from timeit import repeat

from vizopt import broadcast, strided_slice

SHAPE = [1000, 100]
CASES = {
    "broadcast, identical": lambda: broadcast(SHAPE, SHAPE),
    "broadcast, identical, fewer_dims=False": lambda: broadcast(SHAPE, SHAPE, fewer_dims=False),
    "broadcast, differing": lambda: broadcast([11, 7, 5, 3, 2], [7, 1, 1, 2]),
    "broadcast, differing, fewer_dims=False": lambda: broadcast([11, 7, 5, 3, 2], [7, 1, 1, 2], fewer_dims=False),
    "strided_slice": lambda: strided_slice([200, 15000], [10, 10], [110, 110], [1, 1]),
}
IMPORT = "import time; start = time.perf_counter(); import vizopt; print(time.perf_counter() - start)"

if __name__ == "__main__":
    for name, case in CASES.items():
        print(f"{name:42}{min(repeat(case, number=2000, repeat=5)) / 2000 * 1e6:6.1f} us")
    seconds = min(float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(5))
    print(f"{'import vizopt':42}{seconds:6.2f} s")
