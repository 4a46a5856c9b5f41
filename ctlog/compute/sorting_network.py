"""Sorting networks: fixed sequences of comparisons, which sort without branches."""


def build_sorting_network(element_count: int) -> list[tuple[int, int]]:
    """Return the (lower, upper) index pairs to compare and swap, in order.

    This is Batcher's merge exchange sort (Knuth, The Art of Computer Programming, 5.2.2 M).
    """
    comparators = []
    top_bit = bit = 1 << (element_count - 1).bit_length() >> 1
    while bit:
        merge_bit, selector, distance = top_bit, 0, bit
        while distance:
            indices = range(element_count - distance)
            comparators += [(i, i + distance) for i in indices if i & bit == selector]
            merge_bit, selector, distance = merge_bit // 2, bit, merge_bit - bit
        bit //= 2
    return comparators
