"""Paints polar maps of the left ventricle, on paper or on the screen."""

import math
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import ArrayLike
from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QPaintDevice, QPainter, QPainterPath, QPen, QTransform

from tracekin.app.render.colours import Colours, coloured, rgba
from tracekin.app.render.ink import PAPER, Ink, line_height, luminance, text_width, write
from tracekin.app.render.pictures import draw_colour_bar, draw_isolines, draw_picture
from tracekin.core.base.arrays import Floats, Integers
from tracekin.core.base.text import MISSING_NUMBER
from tracekin.core.cardiac.segments import (
    CELL_SEGMENTS,
    POLAR_ANGLES,
    POLAR_RINGS,
    SECTORS,
    SEGMENTS,
    PolarSector,
)
from tracekin.core.workflows.views import PolarPlot

NO_VALUE = "#7d838b"
DISC_PIXELS, CLASS_PIXELS = 128, 256
HATCH_LINES = 34
# In lines of text.
TITLE, GAP, BAR, WALL_NAME = 1.6, 0.4, 1.8, 1.05
WALLS = {90: "Anterior", 180: "Septal", 270: "Inferior", 0: "Lateral"}
CORNERS = {135: 2, 225: 3, 315: 5}
"""Where the square around a disc has room for a vessel's name: degrees, and the segment there."""


def draw_polar_plot(
    painter: QPainter, area: QRectF, plot: PolarPlot, ink: Ink = PAPER, size: float = 6.5
) -> list[QRectF]:
    """Paint the title, the discs and the colour bar. Returns the square around each disc."""
    device = painter.device()
    line, discs = line_height(device, size), polar_discs(device, area, plot, size)
    left, side, rim = discs[0].left(), discs[0].width(), _rim(plot) * line
    title = QRectF(area.left(), discs[0].top() - rim - TITLE * line, area.width(), TITLE * line)
    write(painter, title, plot.title, 1.3 * size, ink.text, bold=True)
    if plot.continuous is not None:
        _draw_continuous(painter, discs[0], plot.continuous, plot)
    if plot.segments is not None:
        draw_segments(painter, discs[-1], plot)
    for disc in discs:
        if plot.territories:
            _draw_territories(painter, disc, plot.territories, ink, size)
        if plot.outlined:
            painter.strokePath(_outline(disc, plot.outlined), QPen(QColor("white"), side / 70))
    bar = QRectF(left, discs[-1].bottom() + rim + GAP * line, side, BAR * line)
    if plot.classes:
        _draw_key(painter, bar.adjusted(-rim, 0, rim, 0), plot.classes, ink, size)
    else:
        scale = plot.colour_table, plot.window, plot.unit
        draw_colour_bar(painter, bar, *scale, ink.faint, size, plot.cutoff)
    return discs


def polar_discs(
    device: QPaintDevice | None, area: QRectF, plot: PolarPlot, size: float = 6.5
) -> list[QRectF]:
    """The square around each disc of a plot that fills `area`."""
    line, count = line_height(device, size), _disc_count(plot)
    title, rim = TITLE * line * bool(plot.title), _rim(plot) * line
    room = area.height() - title - (BAR + count * GAP) * line
    side = max(min(area.width(), room / count), 2 * rim + 1)
    top = area.top() + (room - count * side) / 2 + title
    left = area.center().x() - side / 2
    squares = [QRectF(left, top + n * (side + GAP * line), side, side) for n in range(count)]
    return [square.adjusted(rim, rim, -rim, -rim) for square in squares]


def polar_plot_height(
    device: QPaintDevice | None, plot: PolarPlot, width: float, size: float = 6.5
) -> float:
    """The height at which a plot fills this width, in the device's units."""
    line = line_height(device, size)
    return _disc_count(plot) * (width + GAP * line) + (TITLE * bool(plot.title) + BAR) * line


def polar_point(disc: QRectF, radius: float, degrees: float) -> QPointF:
    """The place at a radius from 0 to 1 and an angle anticlockwise from the right."""
    reach, angle = radius * disc.width() / 2, math.radians(degrees)
    return disc.center() + QPointF(reach * math.cos(angle), -reach * math.sin(angle))


def sector_path(disc: QRectF, sector: PolarSector) -> QPainterPath:
    """The outline of a segment."""

    def circle(radius: float) -> QRectF:
        inset = (1 - radius) * disc.width() / 2
        return disc.adjusted(inset, inset, -inset, -inset)

    path, start, span = QPainterPath(), sector.start_degrees, sector.span_degrees
    path.arcMoveTo(circle(sector.outer), start)
    path.arcTo(circle(sector.outer), start, span)
    if sector.inner:
        path.arcTo(circle(sector.inner), start + span, -span)
    path.closeSubpath()
    return path


def _draw_continuous(painter: QPainter, disc: QRectF, cells: Floats, plot: PolarPlot) -> None:
    """A continuous map, under the segments' borders and the cut-off's contour."""
    values = _voted(cells) if plot.classes else _interpolated(cells)
    outline = QPainterPath()
    outline.addEllipse(disc)
    painter.fillPath(outline, QColor(NO_VALUE))
    painter.save()
    painter.setClipPath(outline, Qt.ClipOperation.IntersectClip)
    draw_picture(painter, disc, _colours(values, plot))
    _draw_borders(painter, disc, plot.hatched, "#38000000")
    if plot.cutoff is not None:
        pen = QPen(QColor("white"), disc.width() / 150, cap=Qt.PenCapStyle.RoundCap)
        draw_isolines(painter, disc, values, plot.cutoff, pen)
    painter.restore()


def _interpolated(cells: Floats) -> Floats:
    """The map as a square picture, bilinear between the cells that have a value."""
    indices, weights = _neighbours(DISC_PIXELS)
    known = np.isfinite(cells).ravel()[indices] * weights
    total, weight = (np.nan_to_num(cells).ravel()[indices] * known).sum(axis=0), known.sum(axis=0)
    return np.asarray(np.divide(total, weight, np.full_like(total, np.nan), where=weight >= 0.5))


def _voted(cells: Floats) -> Floats:
    """A map of classes as a square picture, with the class that weighs most at each pixel."""
    indices, weights = _neighbours(CLASS_PIXELS)
    around = np.nan_to_num(cells, nan=-1).astype(np.int8).ravel()[indices]
    winner, mixed = around[0].astype(float), (around != around[0]).any(axis=0)
    around, weights = around[:, mixed], weights[:, mixed]
    votes = [((around == each) * weights).sum(axis=0) for each in around]
    winner[mixed] = np.choose(np.argmax(votes, axis=0), around)
    return np.asarray(winner)


@cache
def _neighbours(pixels: int) -> tuple[Integers, Floats]:
    """The four cells around each pixel, and their weights."""
    x = (np.arange(pixels, dtype=np.float32) + 0.5) * 2 / pixels - 1
    y = -x[:, None]
    radius = np.sqrt(x**2 + y**2) * POLAR_RINGS - 0.5
    turn = np.arctan2(y, x) * (POLAR_ANGLES / (2 * np.pi)) - 0.5
    ring, angle = np.floor(radius), np.floor(turn)
    outwards, onwards = radius - ring, turn - angle
    rings = [np.clip(ring.astype(np.int16) + step, 0, POLAR_RINGS - 1) for step in (0, 1)]
    angles = [(angle.astype(np.int16) + step) % POLAR_ANGLES for step in (0, 1)]
    indices = [r * POLAR_ANGLES + a for r in rings for a in angles]
    weights = [r * a for r in (1 - outwards, outwards) for a in (1 - onwards, onwards)]
    return np.array(indices, np.intp), np.array(weights, np.float32)


def _colours(values: ArrayLike, plot: PolarPlot) -> Colours:
    if not plot.classes:
        return coloured(values, plot.window, plot.colour_table)
    colours = np.array([*(rgba(colour) for _, colour in plot.classes), [0] * 4], np.uint8)
    return np.asarray(colours[np.nan_to_num(np.asarray(values, float), nan=-1).astype(int)])


def _draw_key(
    painter: QPainter, area: QRectF, classes: Sequence[tuple[str, str]], ink: Ink, size: float
) -> None:
    """Stands in a colour bar's place, with each class named beneath its colour."""
    widths = np.array([text_width(painter.device(), f" {name} ", size) for name, _ in classes])
    scale, left = area.width() / widths.sum(), area.left()
    for width, (name, colour) in zip(widths * scale, classes, strict=True):
        painter.fillRect(QRectF(left, area.top(), width - 1, area.height() / 3), QColor(colour))
        below = QRectF(left, area.top() + area.height() / 3, width - 1, area.height() * 2 / 3)
        write(painter, below, name, size * min(scale, 1), ink.faint)
        left += width


def _draw_territories(
    painter: QPainter, disc: QRectF, territories: Mapping[str, Sequence[int]], ink: Ink, size: float
) -> None:
    """The borders between the vessels, and around the disc their names and the walls'."""
    line = line_height(painter.device(), size)
    pen = QPen(QColor("#202020"), min(disc.width() / 110, line / 6), cap=Qt.PenCapStyle.RoundCap)
    for segments in territories.values():
        painter.strokePath(_outline(disc, segments), pen)
    label = QRectF(-3 * line, -line / 2, 6 * line, line)
    for degrees, wall in WALLS.items():
        painter.save()
        painter.translate(polar_point(disc, 1 + WALL_NAME * line / disc.width(), degrees))
        painter.rotate({180: -90, 0: 90}.get(degrees, 0))
        write(painter, label, wall, 0.92 * size, ink.faint)
        painter.restore()
    for vessel, segments in territories.items():
        corners = [degrees for degrees, segment in CORNERS.items() if segment in segments]
        for degrees in corners[-1:]:
            place = polar_point(disc, 1 + 2.4 * line / disc.width(), degrees)
            write(painter, label.translated(place), vessel, size, ink.text, bold=True)


def _outline(disc: QRectF, segments: Sequence[int]) -> QPainterPath:
    """Around these segments together."""
    to_disc = QTransform(disc.width(), 0, 0, disc.height(), disc.left(), disc.top())
    return to_disc.map(_unit_outline(tuple(segments)))


@lru_cache(maxsize=64)
def _unit_outline(segments: tuple[int, ...]) -> QPainterPath:
    """The edges of the cells at which the segments end, on a disc in the unit square."""
    inside, disc, path = np.isin(CELL_SEGMENTS, segments), QRectF(0, 0, 1, 1), QPainterPath()
    arcs, spokes = np.diff(inside, axis=0, append=False), inside != np.roll(inside, -1, axis=1)
    for edges, start in ((arcs, (1, 0)), (spokes.T, (0, 1))):
        for place in np.argwhere(edges).tolist():
            ring, angle = place if edges is arcs else place[::-1]
            first, last = (
                polar_point(disc, (ring + r) / POLAR_RINGS, (angle + a) * 360 / POLAR_ANGLES)
                for r, a in (start, (1, 1))
            )
            if path.currentPosition() != first:
                path.moveTo(first)
            path.lineTo(last)
    return path


def draw_segments(painter: QPainter, disc: QRectF, plot: PolarPlot) -> None:
    """Each segment in its colour, with its value."""
    assert plot.segments is not None
    colours = _colours(plot.segments, plot)
    fills = [f"#{bytes(each[:3]).hex()}" if each[3] else NO_VALUE for each in colours]
    for number, fill in zip(SEGMENTS, fills, strict=True):
        painter.fillPath(sector_path(disc, SECTORS[number]), QColor(fill))
    _draw_borders(painter, disc, plot.hatched, "#70000000")
    size, digits = disc.width() / 15 / line_height(painter.device(), 1), 1 + (plot.window[1] <= 1)
    digits = digits if plot.decimals is None else plot.decimals
    for number, fill, value in zip(SEGMENTS, fills, plot.segments, strict=True):
        cell = QRectF(0, 0, disc.width() / 7, disc.width() / 10)
        cell.moveCenter(polar_point(disc, *SECTORS[number].centre))
        text = f"{value:.{digits}f}".removeprefix("0" if digits == 2 else "")
        text = text + "*" * (number in plot.starred) if np.isfinite(value) else MISSING_NUMBER
        light = fill != NO_VALUE and luminance(fill) > 0.51
        write(painter, cell, text, size, "#000000" if light else "#ffffff", bold=True)


def _rim(plot: PolarPlot) -> float:
    """The room for the walls' names, in lines of text."""
    return WALL_NAME * bool(plot.territories)


def _disc_count(plot: PolarPlot) -> int:
    return max((plot.continuous is not None) + (plot.segments is not None), 1)


def _draw_borders(painter: QPainter, disc: QRectF, hatched: Sequence[int], ink: str) -> None:
    for number in SEGMENTS:
        path = sector_path(disc, SECTORS[number])
        if number in hatched:
            _hatch(painter, disc, path)
        painter.strokePath(path, QPen(QColor(ink), disc.width() / 220))


def _hatch(painter: QPainter, disc: QRectF, path: QPainterPath) -> None:
    """Light and dark lines by turns, so that they show on any colour."""
    painter.save()
    painter.setClipPath(path, Qt.ClipOperation.IntersectClip)
    for line in range(1, 2 * HATCH_LINES):  # A line of no length is an error in a PDF.
        painter.setPen(QPen(QColor(("#b0ffffff", "#90000000")[line % 2]), disc.width() / 200))
        along = line * disc.width() / HATCH_LINES
        painter.drawLine(disc.topLeft() + QPointF(along, 0), disc.topLeft() + QPointF(0, along))
    painter.restore()
