"""Finding and opening scans, whatever their format."""

import hashlib
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from isal import isal_zlib

from tracekin.core.base.errors import InputError, MissingFactError
from tracekin.core.base.files import link_problem, real_path
from tracekin.core.base.parallel import parallel_map
from tracekin.core.base.progress import Progress, portion, silent
from tracekin.core.data.details import Origin, ScanDetails
from tracekin.core.data.scan import Scan
from tracekin.core.io.bids import is_nifti
from tracekin.core.io.ecat import is_ecat, open_ecat
from tracekin.core.io.images import image_pair, is_image, open_image_series
from tracekin.core.io.metadata import ScanSeries, SeriesReader
from tracekin.core.io.stored import SLAB_VALUES

MAX_FILES = 500_000
# Levels below the folder that is opened. Archives and BIDS datasets have fewer than ten.
MAX_FOLDER_DEPTH = 32
MAX_LISTED_SERIES = 40
# A scan with more values than this is fingerprinted from a sample of its planes.
MAX_FINGERPRINT_VALUES = 2**28
SAMPLED_PLANES_PER_FRAME = 8


def find_series(path: Path | str, progress: Progress = silent) -> list[ScanSeries]:
    """List every scan in a file or under a folder, from the headers alone.

    A DICOM file stands for its series, whose other files may lie beside it.
    """
    return [found.series for found in _series_readers(_absolute(path), progress)]


def select_series(path: Path | str, name: str, progress: Progress = silent) -> ScanSeries:
    """Return the series that `read_scan(path, series=name)` would open."""
    path = _absolute(path)
    return _choose(_series_readers(path, progress), name, path).series


def read_scan(
    path: Path | str,
    *,
    series: str = "",
    corrections: ScanDetails | None = None,
    progress: Progress = silent,
) -> Scan:
    """Open the DICOM, NIfTI, ECAT, Analyze or NRRD scan in a file or folder.

    Where there are several, `series` chooses one by its key, series number, title or file name.
    `corrections` override what the files state. What was assumed or repaired in reading is listed
    in the scan's `doubts`.
    """
    path = _absolute(path)
    reader = _choose(_series_readers(path, portion(progress, 0, 0.5)), series, path)
    if reader.read is None:
        raise InputError(reader.series.problem)
    scan = reader.read(portion(progress, 0.5, 1))
    warnings = scan.doubts
    try:
        replace(scan, title="The files' timing cannot be used").require_possible_times()
    except MissingFactError as problem:
        warnings = (*warnings, str(problem))
    origin = Origin(reader.series.path, reader.series.key, _fingerprint(scan))
    return replace(scan, origin=origin, doubts=warnings, corrections=corrections or ScanDetails())


def files_under(folder: Path, progress: Progress = silent) -> list[Path]:
    """List a folder's files recursively in a fixed order, following links, without hidden files."""
    files: list[Path] = []
    # A link to a folder above is a loop too, and would bring in all that lies beside this one.
    visited = {str(above) for above in real_path(folder).parents}
    for parent, folders, names in os.walk(folder, followlinks=True):
        progress(0, "Looking for scans")
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        if len(Path(parent).relative_to(folder).parts) > MAX_FOLDER_DEPTH:
            raise InputError(
                f"{folder} has folders nested over {MAX_FOLDER_DEPTH} deep. "
                "Choose a folder inside it."
            )
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files += _visible(Path(parent), names)
        if len(files) > MAX_FILES:
            raise InputError(f"{folder} holds over {MAX_FILES:,} files. Choose a folder inside it.")
    return files


def _visible(folder: Path, names: list[str]) -> Iterator[Path]:
    paths = (folder / name for name in sorted(names) if not name.startswith("."))
    # Reading a pipe would never end. A broken link is kept if it is named as an image.
    return (path for path in paths if path.is_file() or (is_nifti(path) and not path.exists()))


def _absolute(path: Path | str) -> Path:
    # Not resolved: a link's sidecar lies beside the link.
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100


def _series_readers(path: Path, progress: Progress) -> list[SeriesReader]:
    if not path.exists():
        raise InputError(link_problem(path) or f"{path} does not exist.")
    files = files_under(path, progress) if path.is_dir() else [path]
    readers, others = [], []
    for file in files:
        if path.is_dir() and (pair := image_pair(file)) and file != pair[0]:
            continue  # Its header stands for it.
        if is_image(file) or is_ecat(file):
            progress(0, "Looking for scans")
            readers.append(_try_open(open_ecat if is_ecat(file) else open_image_series, file))
        else:
            others.append(file)
    if others:
        from tracekin.core.io.dicom.series import is_dicom_image, open_dicom  # Slow to import.

        if path.is_dir():
            readers += open_dicom(others, progress)
        elif path.name.upper() == "DICOMDIR":
            readers += _series_readers(path.parent, progress)
        elif path.is_file() and is_dicom_image(path):
            siblings = {path, *_visible(path.parent, os.listdir(path.parent))}  # noqa: PTH208
            readers += [
                reader for reader in open_dicom(sorted(siblings), progress) if path in reader.files
            ]
    return readers


def _try_open(find: Callable[[Path], SeriesReader], path: Path) -> SeriesReader:
    try:
        return find(path)
    except (InputError, OSError) as fault:
        problem = f"{path.name}: {fault.strerror}." if isinstance(fault, OSError) else str(fault)
        return SeriesReader(ScanSeries(str(path), "", path.name, problem=problem), None)


def _choose(readers: list[SeriesReader], wanted: str, path: Path) -> SeriesReader:
    if not readers:
        from tracekin.core.io.dicom.series import why_no_series  # Slow to import.

        files = files_under(path) if path.is_dir() else [path] * path.is_file()
        cause = why_no_series(files) or (
            "A scan is a DICOM image series, or a file of NIfTI (.nii, .nii.gz), ECAT 7 (.v), "
            "Analyze (.hdr with .img) or NRRD."
        )
        raise InputError(f"{path.name} holds no scan. {cause}")
    matching = [reader for reader in readers if not wanted or _matches(reader.series, wanted)]
    # The parts of a series, such as its echoes, add to its title in brackets.
    prefix = f"{wanted.strip().casefold()} ("
    matching = matching or [r for r in readers if r.series.title.casefold().startswith(prefix)]
    primary = [reader for reader in matching if not reader.series.auxiliary] or matching
    if len(primary) == 1:
        return primary[0]
    cause = f"several series named {wanted}" if wanted else f"{len(readers)} series"
    cause = cause if matching else f"no series {wanted}"
    listing = _listing([reader.series for reader in matching or readers], readers, path)
    raise InputError(f"{path.name} holds {cause}. Choose one with --series:\n{listing}")


def _matches(series: ScanSeries, wanted: str) -> bool:
    names = (series.key, series.title.casefold(), str(series.number))
    by_path = not series.key and Path(series.path).as_posix().endswith(f"/{wanted}")
    return by_path or wanted.strip().casefold() in names


def _listing(listed: list[ScanSeries], readers: list[SeriesReader], path: Path) -> str:
    numbers = Counter(reader.series.number for reader in readers)
    lines = []
    for series in sorted(listed, key=lambda series: series.auxiliary)[:MAX_LISTED_SERIES]:
        unique = series.number is not None and numbers[series.number] == 1
        file = Path(os.path.relpath(series.path, path if path.is_dir() else path.parent)).as_posix()
        name = series.number if unique else series.key or file
        lines.append(f"  {name!s:<11} {series.summary}{' (cannot be read)' * bool(series.problem)}")
    if len(listed) > MAX_LISTED_SERIES:
        lines.append(f"  and {len(listed) - MAX_LISTED_SERIES} more")
    return "\n".join(lines)


def _fingerprint(scan: Scan) -> str:
    """Of what was read, so it survives moving, renaming and recompressing the files."""
    geometry = (scan.voxels.shape, (np.round(scan.grid.affine, 3) + 0.0).tolist())
    stated = {name: value for name, value in scan.stated.values().items() if value is not None}
    planes, everything = scan.grid.shape[2], slice(None)
    step = 1
    if math.prod(scan.voxels.shape) > MAX_FINGERPRINT_VALUES:
        step = math.ceil(planes / SAMPLED_PLANES_PER_FRAME)
    run = step * max(1, SLAB_VALUES * planes // scan.grid.box.size)

    def crc_and_length(frame: int) -> tuple[int, int]:
        crc = length = 0
        for z in range(frame % step, planes, run):
            part = scan.voxels[everything, everything, z : z + run : step, frame : frame + 1]
            crc = isal_zlib.crc32(np.ascontiguousarray(part.T, "<f4").data, crc)
            length += 4 * part.size
        return crc, length

    checksum = 0
    for crc, length in parallel_map(crc_and_length, range(scan.frame_count)):
        checksum = isal_zlib.crc32_combine(checksum, crc, length)
    return hashlib.sha256(repr((geometry, stated, checksum)).encode()).hexdigest()[:32]
