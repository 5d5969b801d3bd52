"""HDF5 files, which MED and XDMF keep their arrays in."""

from pathlib import Path
from typing import Any

import numpy as np

from fem.io.errors import check_claim, require


def open_file(path: Path, purpose: str) -> Any:
    return require("h5py", "formats", purpose).File(path, "r")


def array(dataset: Any) -> np.ndarray:
    check_claim(Path(dataset.file.filename), f"the array {dataset.name}", dataset.nbytes)
    return dataset[()]
