"""Voxels as a file holds them, turned to near-RAS order in memory or left on disk."""

import gzip
import io
import math
import os
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import IO, Any, Self, cast

import numpy as np
from isal import igzip, isal_zlib
from nibabel import orientations
from nibabel.volumeutils import array_from_file
from numpy.typing import NDArray

from tracekin.core.base.arrays import Floats, read_only
from tracekin.core.base.errors import InputError
from tracekin.core.base.parallel import parallel_map
from tracekin.core.base.progress import Progress, silent
from tracekin.core.base.scratch import ScratchFile
from tracekin.core.data.grid import Box, Grid
from tracekin.core.data.scan import Voxels
from tracekin.core.io.metadata import SIDES_UNCONFIRMED

# Limits on a scan's size as float32: to be held in memory, and to be opened (judgements).
IN_MEMORY_BYTES = 2**30
MAX_SCAN_BYTES = 200 * 10**9
# An uncompressed image file is read in place nearly as fast as memory, so it is loaded only up to
# this size (a judgement).
PLAIN_IN_MEMORY_BYTES = 400 * 10**6
# Of a scan on disk, a box that is read many times is held in memory up to this size (a judgement).
MAX_HELD_BYTES = 600 * 10**6
# The smallest pieces that must fit in memory: a frame on display, and a chunk being fitted.
MAX_FRAME_BYTES = 4 * 10**9
MAX_PLANE_BYTES = 10**9
# Deflate cannot shrink data further, so a header that promises more is refused unread.
MAX_DEFLATE_RATIO = 1032
# Values in one read of a file: enough to outweigh the call, and few enough to stay in cache.
SLAB_VALUES = 2**18
# Judgements: no PET or MR voxel is shorter than this on every side, or longer on every side.
MIN_VOXEL_MM, MAX_VOXEL_MM = 0.02, 100.0
DECOMPRESSION_ERRORS = (gzip.BadGzipFile, zlib.error, cast(type[Exception], isal_zlib.error))

ScanShape = tuple[int, int, int, int]
PlaneReader = Callable[[int, int, slice], NDArray[Any]]
"""Given a frame, a plane and a run of rows, their rescaled values, indexed [row, column]."""
Rescaling = Callable[[NDArray[Any], int], NDArray[Any]]
"""Given stored numbers and their frame, their values."""


@dataclass(frozen=True)
class ImageFile:
    """An image whose header has been read and checked."""

    grid: Grid
    frame_count: int
    voxels: Callable[[Progress], Voxels]
    """Reads the rescaled voxels, in the grid's axis order."""
    warnings: tuple[str, ...] = ()
    label_names: Mapping[int, str] = field(default_factory=dict)
    """Those that the file itself holds."""

    @property
    def is_oriented(self) -> bool:
        """Whether the file tells left from right."""
        return not any(SIDES_UNCONFIRMED in warning for warning in self.warnings)


def check_size(shape: tuple[int, ...], title: str) -> None:
    """Raise InputError if an image of this (x, y, z[, frames]) shape is empty or too large."""
    size = " × ".join(map(str, shape))
    if min(shape) < 1:
        raise InputError(f"{title}: Its header gives the impossible size {size}.")
    if 4 * math.prod(shape) > MAX_SCAN_BYTES:
        raise InputError(
            f"{title}: At {size} voxels it is above the limit of {MAX_SCAN_BYTES / 1e9:g} GB. "
            "Crop it or split its frames."
        )
    if 4 * math.prod(shape[:3]) > MAX_FRAME_BYTES:
        raise InputError(
            f"{title}: At {size} voxels one frame is above the limit of "
            f"{MAX_FRAME_BYTES / 1e9:g} GB. Crop it."
        )
    if 4 * math.prod(shape) // shape[2] > MAX_PLANE_BYTES and math.prod(shape[3:]) > 1:
        raise InputError(
            f"{title}: At {size} voxels one slice in all its frames is above the limit of "
            f"{MAX_PLANE_BYTES / 1e9:g} GB. Crop it or split its frames."
        )


def fits_in_memory(shape: tuple[int, ...]) -> bool:
    """Return whether a scan of this shape is loaded whole."""
    return 4 * math.prod(shape) <= IN_MEMORY_BYTES


def canonical_grid(shape: tuple[int, ...], affine: Floats, title: str) -> Grid:
    """Return the closest-to-RAS grid of an image stored with this shape and affine."""
    if not np.isfinite(affine).all() or abs(np.linalg.det(affine)) < 1e-12:
        raise InputError(f"{title}: Its voxel size or orientation is zero or not a number.")
    orientation = orientations.io_orientation(affine)  # type: ignore[no-untyped-call]
    to_stored = orientations.inv_ornt_aff(orientation, shape[:3])  # type: ignore[no-untyped-call]
    letters = "".join(("LPI" if sign < 0 else "RAS")[int(axis)] for axis, sign in orientation)
    return Grid.from_affine(
        np.take(shape, np.argsort(orientation[:, 0])), affine @ to_stored, letters
    )


def image_grid(shape: tuple[int, ...], affine: Floats, title: str) -> Grid:
    """Return the `canonical_grid`, unless the voxel size shows that it is not in millimetres."""
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    is_tiny = 0 < spacing.max() < MIN_VOXEL_MM
    if np.isfinite(spacing).all() and (is_tiny or spacing.min() > MAX_VOXEL_MM):
        cause = "seem to be in metres" if is_tiny else "seem to be in a smaller unit than is stated"
        raise InputError(
            f"{title}: Its voxels measure {' × '.join(f'{step:.3g}' for step in spacing)} mm, so "
            f"its sizes {cause}. Correct the unit in its header, or save it in millimetres."
        )
    return canonical_grid(shape, affine, title)


def stored_axes(grid: Grid) -> list[tuple[int, bool]]:
    """Return, for each axis of the file, its grid axis and whether it runs backwards."""
    return list(zip(grid.file_axes, (letter in "LPI" for letter in grid.stored_as), strict=True))


def stored_view(grid: Grid, values: NDArray[Any]) -> NDArray[Any]:
    """Return a view of [x, y, z, ...] values in the file's axis order."""
    axes = stored_axes(grid)
    transposed = values.transpose(*(axis for axis, _ in axes), *range(3, values.ndim))
    return transposed[tuple(slice(None, None, -1 if backwards else 1) for _, backwards in axes)]


def stored_affine(grid: Grid) -> Floats:
    """Return the affine from the file's own voxel indices to RAS millimetres."""
    to_grid = np.zeros((4, 4))
    to_grid[3, 3] = 1
    for stored, (axis, backwards) in enumerate(stored_axes(grid)):
        to_grid[axis, stored] = -1 if backwards else 1
        to_grid[axis, 3] = grid.shape[axis] - 1 if backwards else 0
    return grid.affine @ to_grid


class DiskVoxels:
    """Voxels left on disk. Indexing reads only the rows asked for, unless their box is held."""

    def __init__(self, grid: Grid, frame_count: int, read_plane: PlaneReader) -> None:
        self.grid, self.read_plane = grid, read_plane
        self.shape: ScanShape = (*grid.shape, frame_count)
        self._held: tuple[Box, Floats] | None = None

    def hold(self, box: Box, progress: Progress) -> None:
        """Keep every frame of one box in memory, if it is within `MAX_HELD_BYTES`."""
        is_held = self._held is not None and self._held[0] == box
        if is_held or 4 * box.size * self.shape[3] > MAX_HELD_BYTES:
            return
        values = np.empty((*box.shape, self.shape[3]), np.float32, order="F")

        def load(frame: int) -> None:
            self._read_into(values[..., frame : frame + 1], (*box.slices, slice(frame, frame + 1)))

        parallel_map(load, range(self.shape[3]), progress, "Reading the images")
        self._held = box, read_only(values)

    def __getitem__(self, index: tuple[slice, slice, slice, slice], /) -> Floats:
        wanted = [range(size)[part] for part, size in zip(index, self.shape, strict=True)]
        if held := self._held:
            box = Box.between([run.start for run in wanted[:3]], [run.stop for run in wanted[:3]])
            if box.size and box & held[0] == box:
                x, y, z = (slice(None, None, run.step) for run in wanted[:3])
                return held[1][box.within(held[0])][x, y, z, index[3]]
        values = np.empty([len(run) for run in wanted], np.float32, order="F")
        if values.size:
            self._read_into(values, index)
        return values

    def _read_into(self, values: Floats, index: tuple[slice, ...]) -> None:
        wanted = [range(size)[part] for part, size in zip(index, self.shape, strict=True)]
        columns, rows, planes = (
            range(self.shape[axis])[::-1][index[axis]][::-1] if backwards else wanted[axis]
            for axis, backwards in stored_axes(self.grid)
        )
        target = stored_view(self.grid, values).T
        span, width = slice(rows.start, rows[-1] + 1), self.shape[self.grid.file_axes[0]]
        across = slice(columns.start, columns.stop, columns.step)
        for t, frame in enumerate(wanted[3]):
            for places, read in _slabs(self.read_plane, frame, planes, span, width):
                target[t, places] = read[:, :: rows.step, across]


def load_voxels(
    grid: Grid, frame_count: int, read_plane: PlaneReader, progress: Progress, *, in_order: bool
) -> Floats:
    """Read every plane into a float32 array shaped (x, y, z, frames).

    Frames are read on several threads, unless they must be read `in_order`.
    """
    values = np.empty((*grid.shape, frame_count), np.float32, order="F")
    target = stored_view(grid, values).T
    planes, rows, columns = target.shape[1:]

    def load(frame: int, progress: Progress = silent) -> None:
        for places, read in _slabs(read_plane, frame, range(planes), slice(0, rows), columns):
            progress((frame + places.start / planes) / frame_count, "Reading the images")
            target[frame, places] = read

    if in_order or frame_count == 1:
        for frame in range(frame_count):
            load(frame, progress)
    else:
        parallel_map(load, range(frame_count), progress, "Reading the images")
    return read_only(values)


def open_voxels(
    grid: Grid, frame_count: int, read_plane: PlaneReader, progress: Progress, *, in_place: bool
) -> Voxels:
    """Load a small scan; read a large one `in_place`, or else from a decompressed scratch file."""
    shape, is_plain = (*grid.shape, frame_count), in_place and isinstance(read_plane, FilePlanes)
    if fits_in_memory(shape) and not (is_plain and 4 * math.prod(shape) > PLAIN_IN_MEMORY_BYTES):
        return load_voxels(grid, frame_count, read_plane, progress, in_order=not is_plain)
    if not in_place:
        read_plane = _decompress_to_scratch(grid, frame_count, read_plane, progress)
    return DiskVoxels(grid, frame_count, read_plane)


class FilePlanes:
    """A `PlaneReader` through nibabel, on an open file with a frame at each offset.

    The file stays open, so that a compressed one is unpacked once, until this is let go.
    """

    scratch: ScratchFile | None = None
    """The file's owner, if it has one to keep alive."""

    def __init__(
        self,
        file: IO[bytes],
        offsets: Sequence[int],
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        name: str,
        rescaled: Rescaling = lambda raw, _: raw,
    ) -> None:
        self._file, self._offsets, self._dtype = file, offsets, dtype
        self._columns, self._rows = shape[:2]
        # nibabel does not scale: it would round otherwise, and change a scan's fingerprint.
        self._name, self._rescaled = name, rescaled
        # A file that is read in place may be written over while its scan is open.
        self._descriptor = file.fileno() if isinstance(file, io.FileIO) else None
        self._version = self._descriptor and file_version(self._descriptor)
        self._lock = Lock()
        weakref.finalize(self, file.close)

    @classmethod
    def packed(
        cls,
        file: IO[bytes],
        offset: int,
        dtype: np.dtype[Any],
        shape: tuple[int, ...],
        name: str,
        rescaled: Rescaling = lambda raw, _: raw,
    ) -> Self:
        """Read frames that follow each other without gaps from `offset`."""
        size = math.prod(shape[:3]) * dtype.itemsize
        offsets = range(offset, offset + size * shape[3], size)
        return cls(file, offsets, dtype, shape, name, rescaled)

    def __call__(self, frame: int, plane: int, rows: slice) -> NDArray[Any]:
        return self.slab(frame, range(plane, plane + 1), rows).squeeze(0)

    def slab(self, frame: int, planes: range, rows: slice) -> NDArray[Any]:
        """Read these rows of several planes, indexed [plane, row, column]."""
        if self._descriptor and file_version(self._descriptor) != self._version:
            raise change_error(self._name)
        count = rows.stop - rows.start
        if count == self._rows and planes.step == 1:
            raw = self._read_rows(frame, planes.start * count, len(planes) * count)
        else:
            parts = [self._read_rows(frame, z * self._rows + rows.start, count) for z in planes]
            raw = np.concatenate(parts) if len(parts) > 1 else parts[0]
        return self._rescaled(raw.reshape(len(planes), count, self._columns), frame)

    def _read_rows(self, frame: int, first: int, count: int) -> NDArray[Any]:
        """Rows are counted through all the frame's planes."""
        offset = self._offsets[frame] + first * self._columns * self._dtype.itemsize
        shape, file = (count, self._columns), cast(io.IOBase, self._file)
        try:
            with self._lock:
                return array_from_file(shape, self._dtype, file, offset, "C", mmap=False)
        except (ValueError, OSError) as problem:
            # nibabel reports a short read with either, and with no error number.
            if isinstance(problem, DECOMPRESSION_ERRORS) or getattr(problem, "errno", None):
                raise
            raise truncation_error(self._name) from None


def _slabs(
    read_plane: PlaneReader, frame: int, planes: range, rows: slice, columns: int
) -> Iterator[tuple[slice, NDArray[Any]]]:
    """Yield places in `planes` with their values, indexed [plane, row, column]."""
    if not isinstance(read_plane, FilePlanes):
        for z, plane in enumerate(planes):
            yield slice(z, z + 1), read_plane(frame, plane, rows)[np.newaxis]
        return
    count = max(1, SLAB_VALUES // (columns * (rows.stop - rows.start)))
    for z in range(0, len(planes), count):
        run = planes[z : z + count]
        yield slice(z, z + len(run)), read_plane.slab(frame, run, rows)


def truncation_error(name: str) -> InputError:
    """Return the error for a file that ends too early."""
    return InputError(f"{name} is truncated: it ends before its image does. Copy it again.")


def file_version(file: Path | int) -> tuple[int, int]:
    """Return the size and time of modification of a file, given by its path or descriptor."""
    status = os.stat(file)  # noqa: PTH116
    return status.st_size, status.st_mtime_ns


def change_error(name: str) -> InputError:
    """Return the error for a file that was written to after its header was read."""
    return InputError(f"{name} has changed since it was opened. Open the scan again.")


def is_gzip(path: Path) -> bool:
    """Return whether the file is named as gzip-compressed."""
    return path.suffix.lower() in (".gz", ".mgz")


def open_binary(path: Path) -> IO[bytes]:
    """Open a file for reading, decompressing it if it is gzipped."""
    if not is_gzip(path):
        return path.open("rb", buffering=0)
    return cast(IO[bytes], igzip.IGzipFile(path))  # type: ignore[no-untyped-call]


def check_length(path: Path, needed: int) -> None:
    """Raise InputError if the file is too short to hold `needed` bytes once decompressed."""
    if path.stat().st_size * (MAX_DEFLATE_RATIO if is_gzip(path) else 1) < needed:
        raise truncation_error(path.name)


@contextmanager
def reporting_corruption(path: Path) -> Iterator[None]:
    """Turn decompression errors into an InputError that names the file."""
    try:
        yield
    except EOFError:
        raise truncation_error(path.name) from None
    except DECOMPRESSION_ERRORS as problem:
        raise InputError(f"{path.name} is damaged ({problem}). Copy it again.") from None


def _decompress_to_scratch(
    grid: Grid, frame_count: int, source: PlaneReader, progress: Progress
) -> PlaneReader:
    columns, rows, planes = (grid.shape[axis] for axis, _ in stored_axes(grid))
    shape, plane_bytes = (columns, rows, planes, frame_count), 4 * columns * rows
    count = planes * frame_count
    scratch = ScratchFile(plane_bytes * count, "Unpacking this scan", "open an uncompressed copy")
    with scratch.discarded_on_failure():
        for frame in range(frame_count):
            for places, read in _slabs(source, frame, range(planes), slice(0, rows), columns):
                done = frame * planes + places.start
                progress(done / count, "Unpacking the images")
                scratch.write(done * plane_bytes, read)
    unpacked = FilePlanes.packed(scratch.file, 0, np.dtype(np.float32), shape, "The unpacked scan")
    unpacked.scratch = scratch
    return unpacked
