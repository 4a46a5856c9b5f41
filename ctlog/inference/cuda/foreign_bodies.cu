// Metal and stone; see cpu/foreign_bodies.py.

// There is no data race: other pixels are only tested for background, which is never overwritten.
KERNEL(mark_foreign_bodies, Slices slices, const SliceParameters* slice_parameters,
       const long long* indices, int row_count, int column_count, int height, int width,
       unsigned char* packed_labels) {
  INIT_THREAD;
  int column = pop_coordinate(thread, width), row = pop_coordinate(thread, height);
  const SliceParameters& parameters = slice_parameters[indices[thread]];
  const long long* box = parameters.box;
  row += box[0], column += box[2];
  if (row >= box[1] || column >= box[3]) return;
  unsigned char* image = packed_labels + thread * row_count * column_count;
  int label = image[row * column_count + column] & LABEL_MASK;
  if (label == BACKGROUND) return;
  Plane plane(slices, slice_parameters, indices[thread], row_count, column_count);
  if (plane(row, column) <= parameters.foreign_threshold) return;
  int fifths = label == BARK ? 6 : 5;
  for (int i = 0; i < 9; i++)
    if (plane(row + i / 3 - 1, column + i % 3 - 1) < AIR_THRESHOLD) fifths = 7;
  if (plane(row, column) <= parameters.foreign_threshold * fifths / 5) return;
  int radius = label == BARK ? BARK_SUPPORT_RADIUS_PX : SUPPORT_RADIUS_PX;
  for (int y = row - radius; y <= row + radius; y++)
    for (int x = column - radius; x <= column + radius; x++) {
      bool is_in_box = y >= box[0] && y < box[1] && x >= box[2] && x < box[3];
      bool is_dense = is_in_box && plane(y, x) > parameters.foreign_threshold * 3 / 4;
      if (is_dense && (image[y * column_count + x] & LABEL_MASK) == BACKGROUND) return;
    }
  image[row * column_count + column] = CERTAIN | FOREIGN;
}
