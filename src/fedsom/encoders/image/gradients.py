"""Histograms of gradient direction: what an image's strokes and edges look like, roughly wherever they lie."""

import numpy as np

from fedsom.base.matrices import Floats, Matrix, dense, unit_rows

_DIRECTIONS = 12  # over the full circle, so the two sides of a stroke differ
_CELL_PIXELS = 4  # along one side; about the width of a stroke
_MIN_CELLS = 4  # along one side: fewer would not say where an edge lies
_MAX_CELLS = 8  # more would be thrown by small shifts
_TILE = 64  # images that are described side by side
_TINT_WEIGHT = 0.25  # beside the gradients: shape should count for more than colour


def descriptor_width(shape: tuple[int, ...]) -> int:
    """The length of the descriptor of an image of (height, width, channels)."""
    height, width, channels = shape
    n_tints = channels if channels > 1 else 0
    return _cell_count(height) * _cell_count(width) * (_DIRECTIONS + n_tints)


def describe(rows: Matrix, shape: tuple[int, ...]) -> Floats:
    """Float32 descriptors of unit length, for rows that are images of (height, width, channels).

    Square roots keep a few strong edges from outweighing the rest. Brightness and contrast drop out.
    """
    described = np.empty((rows.shape[0], descriptor_width(shape)), np.float32)
    for start in range(0, rows.shape[0], _TILE):
        part = dense(rows[start : start + _TILE])
        described[start : start + _TILE] = np.sqrt(_histograms(part, shape)).T[: len(part)]
    return dense(unit_rows(described))


def _histograms(rows: Floats, shape: tuple[int, ...]) -> Floats:
    """(descriptor width, tile). The tile is always full, so that an image meets the same arithmetic in any batch."""
    from fedsom.encoders.image.kernels import add_gradients

    height, width, channels = shape
    framed = _framed_tile(rows, shape)
    down = _cell_shares(height)
    across = _cell_shares(width)
    angles = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
    directions = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    histograms = np.zeros((down.shape[1], across.shape[1], _DIRECTIONS, _TILE), np.float32)
    add_gradients(framed, directions, down, across, histograms)
    if channels > 1:  # gradients are blind to hue
        tints = _tints(framed[1:-1, 1:-1], down, across)
        histograms = np.concatenate([histograms, _TINT_WEIGHT * tints], axis=2)
    return histograms.reshape(-1, _TILE)


def _framed_tile(rows: Floats, shape: tuple[int, ...]) -> Floats:
    """The images as (height + 2, width + 2, channels, tile), with their edge pixels repeated around them."""
    height, width, channels = shape
    framed = np.zeros((height + 2, width + 2, channels, _TILE), np.float32)
    framed[1:-1, 1:-1, :, : len(rows)] = rows.T.reshape(*shape, -1)
    framed[0] = framed[1]
    framed[-1] = framed[-2]
    framed[:, 0] = framed[:, 1]
    framed[:, -1] = framed[:, -2]
    return framed


def _tints(pixels: Floats, down: Floats, across: Floats) -> Floats:
    """(cells, cells, channels, tile): how far each channel rises above a pixel's lowest, summed over each cell."""
    height, width, channels, _ = pixels.shape
    rises = (pixels - pixels.min(axis=2, keepdims=True)).astype(np.float64)
    by_cell_row = (down.T @ rises.reshape(height, -1)).reshape(-1, width, channels * _TILE)
    by_cell = across.T @ by_cell_row
    return np.asarray(by_cell.reshape(*by_cell.shape[:2], channels, _TILE))


def _cell_count(side: int) -> int:
    return min(side, max(_MIN_CELLS, min(round(side / _CELL_PIXELS), _MAX_CELLS)))


def _cell_shares(side: int) -> Floats:
    """(pixels, cells): a pixel is shared between the two nearest cells, so a small shift changes little."""
    n_cells = _cell_count(side)
    in_cells = (np.arange(side) + 0.5) * n_cells / side - 0.5
    return np.asarray(np.maximum(1 - np.abs(in_cells[:, None] - np.arange(n_cells)), 0), np.float32)
