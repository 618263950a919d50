"""Figures of one value for each target: slices of a volume, the inflated cortex, or sensors."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stimdrive.base.arrays import Floats, Mask
from stimdrive.base.errors import import_extra
from stimdrive.recordings.grids import EXTRA, Named, Surface, Volume
from stimdrive.recordings.spaces import Space
from stimdrive.reports.page import Draw

MOST_SLICES, SLICES_IN_A_ROW = 12, 6
# Each finer fsaverage mesh begins with the vertices of fsaverage5, which nilearn ships.
_FSAVERAGE = (10242, 40962, 163842)
_MIDLINE_M = 0.003
_BLANK = (0.85, 0.85, 0.85, 1.0)


def map_figure(space: Space, values: Floats, label: str, outline: Mask | None = None) -> Draw | None:
    """None where the targets have no known place. Targets with NaN are grey, as is the `outline` of a volume."""
    grid, full = space.grid, space.spread(values)
    if isinstance(grid, Volume):
        shown = np.zeros(len(grid), bool) if outline is None else outline.copy()
        shown[space.locations] = True
        draw = partial(_slices, grid, shown)
    elif isinstance(grid, Surface) and all(side and n in _FSAVERAGE for side, n in grid.hemispheres):
        draw = partial(_cortex, grid)
    elif isinstance(grid, Named) and grid.positions is not None:
        draw = partial(_sensors, grid.positions)
    else:
        return None

    def with_colours(figure: Figure) -> None:
        colours = _colours(np.asarray(values, float))
        draw(full, colours, figure)
        ticks = None if np.nan_to_num(full % 1).any() else MaxNLocator(integer=True)
        figure.colorbar(colours, ax=figure.axes, label=label, ticks=ticks, shrink=0.7, pad=0.02)

    return with_colours


def _colours(values: Floats) -> ScalarMappable:
    """White at 0, on a scale that a few extreme voxels cannot flatten."""
    finite = values[np.isfinite(values)]
    if not finite.any():
        return ScalarMappable(Normalize(0, 1), "Reds")
    top = float(np.quantile(np.abs(finite), 0.999, method="higher") or np.abs(finite).max())
    signed = (finite < 0).any()
    return ScalarMappable(Normalize(-top * signed, top), "RdBu_r" if signed else "Reds")


def _paint(values: Floats, colours: ScalarMappable) -> Any:
    return np.where(np.isnan(values)[..., None], _BLANK, colours.to_rgba(values, norm=True))


def _slices(grid: Volume, shown: Mask, full: Floats, colours: ScalarMappable, figure: Figure) -> None:
    orient = import_extra("nibabel", EXTRA).orientations
    turn = orient.io_orientation(grid.affine)
    affine = grid.affine @ orient.inv_ornt_aff(turn, grid.shape)
    values, inside = (
        orient.apply_orientation(one.reshape(grid.shape, order="F"), turn) for one in (full, shown)
    )
    where = np.argwhere(inside)
    low, high = where.min(0), where.max(0) + 1
    # Axial, unless the volume is a slab that was acquired in another plane.
    axis = int(np.argmin(high - low)) if (high - low).min() * 3 < (high - low)[2] else 2
    across, up = (other for other in range(3) if other != axis)
    filled = np.unique(
        np.argwhere(~np.isnan(values))[:, axis] if not np.isnan(values).all() else where[:, axis]
    )
    levels = [part[len(part) // 2] for part in np.array_split(filled, min(len(filled), MOST_SLICES))]

    sizes, columns = np.linalg.norm(affine[:3, :3], axis=0), min(len(levels), SLICES_IN_A_ROW)
    rows = -(-len(levels) // columns)
    figure.set_size_inches(7.5, 3.2 if rows > 1 or columns < 4 else 1.9)
    for at, level in enumerate(levels):
        plane, there = (
            one.take(level, axis)[low[across] : high[across], low[up] : high[up]] for one in (values, inside)
        )
        axes = figure.add_subplot(rows, columns, at + 1)
        picture = _paint(plane.T, colours)
        picture[~there.T] = 0
        axes.imshow(picture, origin="lower", aspect=sizes[up] / sizes[across], interpolation="none")
        axes.contour(
            np.arange(-1, there.shape[0] + 1),
            np.arange(-1, there.shape[1] + 1),
            np.pad(there.T, 1),
            [0.5],
            colors="#999999",
            linewidths=0.4,
        )
        centre = np.where(np.arange(3) == axis, level, (low + high - 1) / 2)
        axes.set_title(f"{'xyz'[axis]} = {affine[axis] @ [*centre, 1]:z.0f} mm".replace("-", "−"), fontsize=8)
        axes.set_axis_off()
    figure.axes[0].text(0, 0, "L" if axis else "back", transform=figure.axes[0].transAxes, fontsize=8)


def _cortex(grid: Surface, full: Floats, colours: ScalarMappable, figure: Figure) -> None:
    meshes = import_extra("nilearn.datasets", EXTRA).load_fsaverage("fsaverage5")["inflated"].parts
    sides = grid.split(full)
    figure.set_size_inches(7.5, 4.2)
    for column, (side, values) in enumerate(sides.items()):
        name = {"L": "left", "R": "right"}[side]
        corners = np.asarray(meshes[name].coordinates)[meshes[name].faces]
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        at_corners = np.ma.masked_invalid(values[meshes[name].faces])
        painted = _paint(at_corners.mean(1).filled(np.nan), colours)
        for row, view in enumerate(["lateral", "medial"]):
            eye = 1 if (side == "R") == (view == "lateral") else -1
            facing = np.flatnonzero(normals[:, 0] * eye > 0)
            facing = facing[np.argsort(corners[facing, :, 0].mean(1) * eye)]
            lit = painted[facing, :3] * (0.6 + 0.4 * normals[facing, :1] * eye)
            axes = figure.add_subplot(2, len(sides), row * len(sides) + column + 1)
            flat = corners[facing, :, 1:] * [eye, 1]
            axes.add_collection(PolyCollection(flat, facecolors=lit, edgecolors=lit, lw=0.3, rasterized=True))
            axes.autoscale()
            axes.set(aspect="equal", title=f"{name}, {view}")
            axes.set_axis_off()


def _sensors(positions: Floats, full: Floats, colours: ScalarMappable, figure: Figure) -> None:
    placed = np.isfinite(positions).all(1)
    positions, painted = positions[placed], _paint(full[placed], colours)
    views = [
        ("from above, nose up", positions[:, :2], np.ones(len(positions), bool)),
        ("left side, nose left", positions[:, 1:] * [-1, 1], positions[:, 0] < _MIDLINE_M),
        ("right side, nose right", positions[:, 1:], positions[:, 0] > -_MIDLINE_M),
    ]
    views = [view for view in views if view[2].any()]
    for at, (title, points, seen) in enumerate(views):
        axes = figure.add_subplot(1, len(views), at + 1)
        axes.scatter(
            points[seen, 0], points[seen, 1], c=painted[seen], s=45, edgecolors="#777777", linewidths=0.4
        )
        axes.set(aspect="equal", title=title)
        axes.margins(0.08)
        axes.set_axis_off()
