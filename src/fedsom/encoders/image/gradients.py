"""Histograms of gradient direction: what an image's strokes and edges look like, roughly wherever they lie."""

import numpy as np

from fedsom.base.matrices import Array, Matrix, dense, unit_rows

_DIRECTIONS = 12
_CELL_PIXELS = 4
_MIN_CELLS, _MAX_CELLS = 4, 8  # along one side
_TILE = 64
_COLOUR = 0.25


def descriptor_width(shape: tuple[int, ...]) -> int:
    height, width, channels = shape
    return _cell_count(height) * _cell_count(width) * (_DIRECTIONS + (channels if channels > 1 else 0))


def describe(rows: Matrix, shape: tuple[int, ...]) -> Array:
    """Float32 descriptors of unit length, for rows that are images of (height, width, channels).

    Square roots keep a few strong edges from outweighing the rest. Brightness and contrast drop out.
    """
    described = np.empty((rows.shape[0], descriptor_width(shape)), np.float32)
    for start in range(0, rows.shape[0], _TILE):
        part = dense(rows[start : start + _TILE])
        described[start : start + _TILE] = np.sqrt(_histograms(part, shape)).T[: len(part)]
    return dense(unit_rows(described))


def _histograms(rows: Array, shape: tuple[int, ...]) -> Array:
    """(descriptor width, tile). The tile is always full, so that an image meets the same arithmetic in any batch."""
    from fedsom.encoders.image.kernels import add_gradients

    height, width, channels = shape
    framed = np.zeros((height + 2, width + 2, channels, _TILE), np.float32)
    pixels = framed[1:-1, 1:-1]
    pixels[..., : len(rows)] = rows.T.reshape(*shape, -1)
    framed[0], framed[-1] = framed[1], framed[-2]
    framed[:, 0], framed[:, -1] = framed[:, 1], framed[:, -2]
    down, across = _cell_shares(height), _cell_shares(width)
    angles = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
    histograms = np.zeros((down.shape[1], across.shape[1], _DIRECTIONS, _TILE), np.float32)
    add_gradients(
        framed, np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32), down, across, histograms
    )
    if channels > 1:  # gradients are blind to hue: add how far each channel rises above the pixel's lowest
        tints = (pixels - pixels.min(axis=2, keepdims=True)).astype(np.float64)
        pooled = across.T @ (down.T @ tints.reshape(height, -1)).reshape(-1, width, channels * _TILE)
        histograms = np.concatenate([histograms, _COLOUR * pooled.reshape(*pooled.shape[:2], channels, _TILE)], axis=2)
    return histograms.reshape(-1, _TILE)


def _cell_count(side: int) -> int:
    return min(side, max(_MIN_CELLS, min(round(side / _CELL_PIXELS), _MAX_CELLS)))


def _cell_shares(side: int) -> Array:
    """(pixels, cells): a pixel is shared between the two nearest cells, so a small shift changes little."""
    n_cells = _cell_count(side)
    in_cells = (np.arange(side) + 0.5) * n_cells / side - 0.5
    return np.asarray(np.maximum(1 - np.abs(in_cells[:, None] - np.arange(n_cells)), 0), np.float32)
