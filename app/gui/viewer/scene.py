"""What the viewer is to show and in which colours, as immutable values for a worker."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tracekin.app.gui.session import Session
from tracekin.app.gui.voi_edits import drawn_voi, sketched_vois
from tracekin.core.analysis.display.images import MapImage, ScanImage
from tracekin.core.analysis.display.windows import Window, map_window, next_round_number
from tracekin.core.base.errors import InputError
from tracekin.core.data.colours import TABLE_TITLES, Colouring
from tracekin.core.data.region import Region
from tracekin.core.data.results import LabelMap, ParameterMap, Result
from tracekin.core.data.scan import Scan
from tracekin.core.data.voi import BLOOD_COLOURS, ROLE_LABELS, Voi
from tracekin.core.study.scale import MAXIMUM_RANGE
from tracekin.core.study.study import Study
from tracekin.core.study.view import ViewState

Overlay = ParameterMap | LabelMap

MODALITY_TITLES = {"PT": "PET", "MR": "MR", "CT": "CT"}
WIDER_UNDER_OVERLAY = 1.5
"""White blood would outshine the map beside it."""


@dataclass(frozen=True)
class RegionOutline:
    """A VOI, or a region that a panel wants outlined."""

    region: Region
    colour: str
    selected: bool = False
    name: str = ""
    """For the legend. Other VOIs than those of blood have only their list."""


@dataclass(frozen=True)
class ScanRow:
    """One scan with all that lies over and under it."""

    key: str
    image: ScanImage
    overlay: Overlay | None
    anatomy: ScanImage | None
    outlines: tuple[RegionOutline, ...]


@dataclass(frozen=True)
class ViewerScene:
    """Everything that decides the viewer's pictures."""

    rows: tuple[ScanRow, ...]
    view: ViewState
    """Without its zoom and pan, which need no new picture."""
    peers: tuple[Overlay, ...]
    """The overlay of every scan, shown or not: they share one scale."""


@dataclass(frozen=True)
class ColourScale:
    """The window and colour table of one image."""

    key: str
    """Under which the view keeps the user's window and colours."""
    title: str
    unit: str
    window: Window
    table: str
    automatic: bool
    flow: Colouring | None = None
    """Given if it is the study's own scale for flow, which is then what its bar changes."""


@dataclass(frozen=True)
class RowScales:
    """The colour scales of one row of views."""

    scan: ColourScale
    overlay: ColourScale | None
    anatomy: ColourScale | None


def scene_of(session: Session) -> ViewerScene | None:
    """Return what the session asks to be shown, or None if it has no scan."""
    if session.scan is None:
        return None
    peers = chosen_overlays(session)
    rows = tuple(_row(session, key, peers) for key in shown_scans(session))
    return ViewerScene(rows, replace(session.view, zoom=1.0, centre=None), peers)


def shown_scans(session: Session) -> tuple[str, ...]:
    """Return the keys of the current scan and any that is compared with it, top first."""
    view = session.view
    if view.pair and view.scan in view.pair and set(view.pair) <= set(session.study.scans):
        return _top_first(session.study, view.pair)
    return (view.scan,)


def overlay_images(session: Session) -> tuple[Overlay, ...]:
    """Return all current maps and labels. The session holds no result that is out of date."""
    result = session.result or Result()
    every: list[Overlay] = [*result.maps, *result.labels, *session.overlays.images]
    # A panel's image takes the place of the result's map of that name.
    return tuple({(each.scan, each.name): each for each in every}.values())


def overlays_in_view(session: Session) -> list[Overlay]:
    """Return the maps and labels of the current scan."""
    return [each for each in overlay_images(session) if each.scan == session.view.scan]


def chosen_overlays(session: Session) -> tuple[Overlay, ...]:
    """Return the overlay that the view names, then its counterparts on other scans."""
    available = overlay_images(session)
    named = [each for each in available if each.name == session.view.overlay]
    wanted = {quantity_key(each) for each in named}
    scans = {each.scan for each in named}
    return (*named, *(e for e in available if quantity_key(e) in wanted and e.scan not in scans))


def overlay_on(key: str, peers: tuple[Overlay, ...]) -> Overlay | None:
    """Return the overlay that belongs to a scan, if any does."""
    return next((each for each in peers if each.scan == key), None)


def quantity_key(overlay: Overlay) -> str:
    """Name what an overlay shows, in words that are the same at rest and under stress."""
    unit = overlay.unit if isinstance(overlay, ParameterMap) else "labels"
    return f"{without_state(overlay.title).casefold()} {unit}"


def without_state(title: str) -> str:
    """Return `MBF` for `Rest MBF`, `MBF, stress` or `MBF (rest)`."""
    return re.sub(r"(?i)\W*\b(?:at |under )?(?:rest|stress)\b\W*", " ", title).strip() or title


def scan_image(session: Session, key: str) -> ScanImage:
    """Return the frames on display or, for another scan, those nearest to them in time."""
    view, scans = session.view, session.scans
    frames = sorted(view.summed or (view.frame, view.frame))
    first, last = (_matching_frame(frame, scans[view.scan], scans[key]) for frame in frames)
    return ScanImage(scans[key], first, last, *view.unit_of(scans[key]))


def shown_image(session: Session) -> ScanImage | MapImage | None:
    """Return the map overlaid on the scan in view or, without one, the displayed frame or sum."""
    if session.scan is None:
        return None
    overlay = overlay_on(session.view.scan, chosen_overlays(session))
    is_usable = not is_provisional(overlay)
    if isinstance(overlay, ParameterMap) and is_usable and overlay.grid == session.scan.grid:
        return MapImage(overlay)
    return scan_image(session, session.view.scan)


def is_provisional(overlay: Overlay | None) -> bool:
    """Return whether it is a map that stands in for one to come."""
    return isinstance(overlay, ParameterMap) and overlay.provisional


def anatomy_choices(session: Session) -> dict[str, Scan]:
    """Return the scans, other than PET, over which the current one can be fused."""
    return {
        key: scan
        for key, scan in session.scans.items()
        if key not in shown_scans(session) and scan.details.modality != "PT"
    }


def proposed_pair(study: Study, key: str) -> tuple[str, str] | None:
    """Return the scan's key with that of the scan most likely to be compared with it."""
    scans = study.scans
    others = [other for other in scans if other != key]
    if key not in scans or not others:
        return None

    def likeness(other: str) -> tuple[bool, bool]:
        together = any({key, other} <= set(setup.scan_keys) for setup in study.setups.values())
        return together, scans[other].details.modality == scans[key].details.modality

    return key, max(others, key=likeness)


def _top_first(study: Study, pair: tuple[str, str]) -> tuple[str, ...]:
    """Stress goes above rest. An analysis lists it last, and that counts for more than a title."""
    for setup in study.setups.values():
        if set(pair) <= set(setup.scan_keys):
            return tuple(sorted(pair, key=setup.scan_keys.index, reverse=True))
    keys = [key for key in study.scans if key in pair]
    return tuple(sorted(keys, key=lambda key: "stress" not in study.scans[key].title.casefold()))


def _row(session: Session, key: str, peers: tuple[Overlay, ...]) -> ScanRow:
    under = anatomy_choices(session).get(session.view.anatomy)
    anatomy = ScanImage(under, 0, 0, under.unit) if under else None
    return ScanRow(
        key, scan_image(session, key), overlay_on(key, peers), anatomy, _outlines(session, key)
    )


def _outlines(session: Session, key: str) -> tuple[RegionOutline, ...]:
    outlines = [
        RegionOutline(each.region, each.colour, name=each.name)
        for each in session.overlays.outlines
        if each.scan == key
    ]
    selected = session.view.voi if session.sketch is None else drawn_voi(session).key
    outlines += [
        RegionOutline(voi.region, voi.colour, voi.key == selected, _legend_name(voi))
        for voi in sketched_vois(session, key)
        if voi.visible
    ]
    return tuple(sorted((each for each in outlines if each.region), key=lambda each: each.selected))


def _legend_name(voi: Voi) -> str:
    return f"{ROLE_LABELS[voi.role]} VOI" if voi.role in BLOOD_COLOURS else ""


def _matching_frame(frame: int, scan: Scan, other: Scan) -> int:
    if other is scan or scan.times is None or other.times is None:
        return min(frame, other.frame_count - 1)
    return int(np.argmin(np.abs(other.times.mid - scan.times.mid[frame])))


def scales_of(row: ScanRow, scene: ViewerScene, window: Callable[[ScanImage], Window]) -> RowScales:
    """Scans of one kind that are shown together share a scale, as do all maps of one quantity."""
    view, overlay, anatomy = scene.view, None, None
    alike = [other for other in scene.rows if _kind(other.image) == _kind(row.image)]
    key = f"{alike[0].key} {row.image.unit}" + (" fused" if row.anatomy else "")
    widest = _widest([window(other.image) for other in alike])
    if view.overlay and widest[0] == 0:
        widest = 0.0, next_round_number(widest[1] * WIDER_UNDER_OVERLAY)
    # Beside a map, blood in hot metal would pass for the map's own oranges and reds.
    table = "hot" if row.anatomy and not view.overlay else "grey"
    scan = _scale(view, key, *_kind(row.image), widest, table)
    if row.anatomy:
        key = f"{view.anatomy} {row.anatomy.unit}"
        anatomy = _scale(view, key, *_kind(row.anatomy), window(row.anatomy), "grey")
    if isinstance(shown := row.overlay, ParameterMap) and (flow := shown.colouring):
        peers = [peer.colouring for peer in scene.peers if isinstance(peer, ParameterMap)]
        is_shared = all(each and each.window == flow.window for each in peers)
        key = quantity_key(shown) if is_shared else shown.name
        overlay = ColourScale(key, shown.title, shown.unit, flow.window, flow.table, True, flow)
    elif isinstance(shown, ParameterMap):
        maps = [peer for peer in scene.peers if isinstance(peer, ParameterMap)]
        widest = _widest([map_window(peer) for peer in maps])
        table = "perfusion" if shown.window and shown.unit.startswith("mL/min") else "viridis"
        overlay = _scale(view, quantity_key(shown), shown.title, shown.unit, widest, table)
    return RowScales(scan, overlay, anatomy)


def distinct_scales(rows: list[RowScales]) -> list[ColourScale]:
    """Return one scale for each colour bar."""
    scales = [r.overlay for r in rows] + [r.scan for r in rows] + [r.anatomy for r in rows]
    found: dict[str, ColourScale] = {}
    for scale in filter(None, scales):
        shared = scale.key in found and found[scale.key].title != scale.title
        found[scale.key] = replace(scale, title=without_state(scale.title)) if shared else scale
    return list(found.values())


def set_window(session: Session, scale: ColourScale, window: Window | None) -> None:
    """Set a scale's window. None returns to the automatic one."""
    if scale.flow:
        _set_flow_maximum(session, scale.flow, window)
        return
    others = {key: each for key, each in session.view.windows.items() if key != scale.key}
    session.set_view(windows=others | ({scale.key: window} if window else {}))


def set_table(session: Session, scale: ColourScale, table: str) -> None:
    """Set a scale's colour table."""
    if scale.flow:
        session.set_scale(colour_table=table)
    else:
        session.set_view(colours={**session.view.colours, scale.key: table})


def _set_flow_maximum(session: Session, flow: Colouring, window: Window | None) -> None:
    if window and window[0] != 0:
        raise InputError("The scale of flow starts at 0.")
    low, high = MAXIMUM_RANGE
    session.set_scale(maximum=window and round(min(max(window[1] / flow.share, low), high), 2))


def dragged_window(window: Window, wider: float, higher: float) -> Window:
    """Return the window after a drag. One that starts at zero stays there.

    `wider` counts doublings of the width, and `higher` shifts the level by half-widths.
    """
    low, high = window
    if low == 0:
        return 0.0, high * 2 ** (wider + higher)
    middle, half = (low + high) / 2 + higher * (high - low) / 2, (high - low) / 2 * 2**wider
    return middle - half, middle + half


def _scale(
    view: ViewState, key: str, title: str, unit: str, window: Window, table: str
) -> ColourScale:
    chosen = view.colours.get(key, table)
    table = chosen if chosen in TABLE_TITLES else table
    return ColourScale(
        key, title, unit, view.windows.get(key, window), table, key not in view.windows
    )


def _kind(image: ScanImage) -> tuple[str, str]:
    return MODALITY_TITLES.get(image.scan.details.modality or "", "Scan"), image.unit


def _widest(windows: list[Window]) -> Window:
    return min(low for low, _ in windows), max(high for _, high in windows)
