"""Benchmarks against the real peers. `python -m benchmarks --help` lists them."""

import os

# One thread on both sides. This must come before NumPy loads, and R inherits it.
for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS", "NUMBA_NUM_THREADS"):
    os.environ[_name] = "1"
