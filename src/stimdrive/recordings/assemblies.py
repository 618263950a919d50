"""Brain-Score's assemblies: NetCDF files with a response for each presentation and each recording site or reader."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from stimdrive.base.arrays import Floats
from stimdrive.base.errors import StimdriveError, import_extra, listed
from stimdrive.base.tables import Table
from stimdrive.base.text import check_file


@dataclass(frozen=True, eq=False)
class Assembly:
    values: Floats
    """Shape (n_presentations, n_targets), NaN where not measured."""
    presentations: Table
    targets: Table
    """Each has a column for every coordinate of its dimension."""


def read_assembly(path: Path) -> Assembly:
    check_file(path)
    xarray = import_extra("xarray", "brains")
    import_extra("h5netcdf", "brains")
    try:
        with xarray.open_dataarray(path) as opened:
            array = opened.load()
    except (OSError, ValueError) as error:
        raise StimdriveError(
            f"{path} is not a NetCDF file of one array: {str(error).splitlines()[0]}"
        ) from None
    array = array.squeeze([dim for dim in array.dims if dim == "time_bin" and array.sizes[dim] == 1])
    if array.ndim != 2 or "presentation" not in array.dims:
        raise StimdriveError(
            f'{path} has the dimensions {listed(array.dims)}, and an assembly has "presentation" and one other.'
        )
    array = array.transpose("presentation", ...)

    def coordinates(dim: str) -> Table:
        columns = {name: _cells(own.values) for name, own in array.coords.items() if own.dims == (dim,)}
        return Table(path, pa.table(columns), np.arange(array.sizes[dim]) + 1)

    return Assembly(np.asarray(array.values, np.float32), *map(coordinates, array.dims))


def _cells(values: Any) -> pa.Array:
    if values.dtype.kind in "iuf":
        return pa.array(values)
    texts = (one.decode() if isinstance(one, bytes) else "" if one != one else str(one) for one in values)
    return pa.array([text.strip() for text in texts], pa.large_string())
