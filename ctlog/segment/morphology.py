"""Binary morphology on thumbnails, compiled so that it runs without the GIL."""

import numpy as np
from numpy.typing import NDArray

from ctlog.compute.jit import jit_kernel

Mask = NDArray[np.uint8]


@jit_kernel
def find_bounding_box(mask: Mask) -> tuple[int, int, int, int]:
    """Return the start row, stop row, start column and stop column of the set cells."""
    row_count, column_count = mask.shape
    top, bottom, left, right = row_count, 0, column_count, 0
    column_is_set = np.zeros(column_count, np.uint8)
    for row in range(row_count):
        cells, row_is_set = mask[row], np.uint8(0)
        for column in range(column_count):
            column_is_set[column] |= cells[column]
            row_is_set |= cells[column]
        if row_is_set:
            top, bottom = min(top, row), row + 1
    for column in range(column_count):
        if column_is_set[column]:
            left, right = min(left, column), column + 1
    return top, bottom, left, right


@jit_kernel
def apply_rank_filter(mask: Mask, min_count: int) -> Mask:
    """Set the cells whose 3 × 3 neighbourhood has at least `min_count` cells set."""
    column_count = mask.shape[1]
    cells, out = mask.ravel(), np.zeros(mask.size, np.uint8)
    above, middle, below = cells, cells[column_count:], cells[2 * column_count :]
    target = out[column_count + 1 :]
    for i in range(mask.size - 2 * column_count - 2):
        count = np.uint8(0)
        for dx in range(3):
            count = np.uint8(count + above[i + dx] + middle[i + dx] + below[i + dx])
        target[i] = count >= min_count
    return out.reshape(mask.shape)


@jit_kernel
def fill_holes(mask: Mask, top: int, left: int, height: int, width: int) -> Mask:
    """Return a flat copy of a box of `mask` with its holes filled. The box's border must be 0."""
    size = height * width
    cells, filled = np.empty(size, np.uint8), np.empty(size, np.uint8)
    for row in range(height):
        source, target = mask[top + row, left:], cells[row * width :]
        for column in range(width):
            target[column], filled[row * width + column] = source[column], 1
    stack, stack_size = np.empty(size, np.int32), 1
    filled[0] = stack[0] = 0
    while stack_size:
        stack_size -= 1
        index = stack[stack_size]
        for offset in (-1, 1, -width, width):
            neighbour = np.uint64(index + offset)
            if neighbour < np.uint64(size) and filled[neighbour] > cells[neighbour]:
                filled[neighbour], stack[stack_size] = 0, neighbour
                stack_size += 1
    return filled


@jit_kernel
def apply_chamfer_transform(
    distances_mm: NDArray[np.float32], row_mm: float, column_mm: float
) -> None:
    """Set each cell to the minimum, over all cells, of their value plus the chamfer distance."""
    row_count, column_count = distances_mm.shape
    vertical, horizontal = np.float32(row_mm), np.float32(column_mm)
    diagonal = np.float32(0.96 * np.hypot(row_mm, column_mm))
    for step in (1, -1):
        for row in range(1 if step > 0 else row_count - 2, row_count if step > 0 else -1, step):
            current, previous = distances_mm[row], distances_mm[row - step]
            for x in range(column_count - 2):
                from_diagonal = min(previous[x], previous[x + 2]) + diagonal
                current[x + 1] = min(current[x + 1], min(previous[x + 1] + vertical, from_diagonal))
            running_minimum = np.float32(np.inf)
            for i in range(column_count):
                column = np.uint64(i if step > 0 else column_count - 1 - i)
                running_minimum = min(current[column], running_minimum + horizontal)
                current[column] = running_minimum
