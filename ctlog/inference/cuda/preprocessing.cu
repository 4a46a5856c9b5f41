// Thumbnails, grids and the context net's inputs; see cpu/preprocessing.py and reference.py.

#define CELL_COUNT (GRID_CELLS * GRID_CELLS)

__device__ inline int get_sample_offset(int size, int step, int is_second) {
  return (size % step + is_second) / 2 + (is_second ? step - 1 - step / 4 : step / 4);
}

KERNEL(compute_thumbnails, Slices slices, const long long* indices, int row_count, int column_count,
       int row_step, int column_step, int height, int width, float* out) {
  INIT_THREAD;
  float* target = out + thread;
  int column = pop_coordinate(thread, width), row = pop_coordinate(thread, height);
  const Voxel* corner =
      slices[indices[thread]] + row * row_step * column_count + column * column_step;
  const Voxel* upper = corner + get_sample_offset(row_count, row_step, 0) * column_count;
  const Voxel* lower = corner + get_sample_offset(row_count, row_step, 1) * column_count;
  int left = get_sample_offset(column_count, column_step, 0);
  int right = get_sample_offset(column_count, column_step, 1);
  float diagonal = (float)upper[left] + (float)lower[right];
  float antidiagonal = (float)upper[right] + (float)lower[left];
  *target = (diagonal + antidiagonal) * 0.25f;
}

KERNEL(subsample_slices, Slices slices, const long long* indices, int row_count, int column_count,
       int row_step, int column_step, int height, int width, Voxel* out) {
  INIT_THREAD;
  Voxel* target = out + thread;
  int column = pop_coordinate(thread, width), row = pop_coordinate(thread, height);
  *target = slices[indices[thread]][row * row_step * column_count + column * column_step];
}

// Writes one normalised rectangle per slice, which starts at that slice's entry in `corners`.
KERNEL(crop_planes, Slices slices, const SliceParameters* slice_parameters,
       const long long* indices, const long long* corners, int row_count, int column_count,
       int height, int width, short* out) {
  INIT_THREAD;
  short* target = out + thread;
  int column = pop_coordinate(thread, width), row = pop_coordinate(thread, height);
  Plane plane(slices, slice_parameters, indices[thread], row_count, column_count);
  *target = plane(corners[2 * thread] + row, corners[2 * thread + 1] + column);
}

// Reduces the (mean, minimum) pairs under one subcell of a frame's axis to one such pair.
template <typename ReadPair>
__device__ int pool_subcell(int subcell, int frame_start, int length, ReadPair read_pair) {
  int begin = subcell * length, end = begin + length, total = 0, minimum = MAX_ACTIVATION;
  for (int i = begin / SUBCELLS; i <= (end - 1) / SUBCELLS; i++) {
    int upper = min((i + 1) * SUBCELLS, end) - begin, lower = max(i * SUBCELLS, begin) - begin;
    int pair = read_pair(frame_start + i);
    total += (short)pair * ((upper << WEIGHT_BITS) / length - (lower << WEIGHT_BITS) / length);
    minimum = min(minimum, pair >> 16);
  }
  return pack_pair(total >> WEIGHT_BITS, minimum);
}

KERNEL(pool_rows, Slices slices, const SliceParameters* slice_parameters, const long long* indices,
       int row_count, int column_count, int* bands) {
  INIT_THREAD;
  int* target = bands + thread;
  int column = pop_coordinate(thread, column_count), subcell = pop_coordinate(thread, SUBCELLS);
  const SliceParameters& parameters = slice_parameters[indices[thread]];
  if (column < parameters.box[2] || column >= parameters.box[3]) return;
  Plane plane(slices, slice_parameters, indices[thread], row_count, column_count);
  *target = pool_subcell(subcell, parameters.top, parameters.height, [&](int row) {
    int value = plane(row, column);
    return pack_pair(value, value);
  });
}

KERNEL(pool_columns, const int* bands, const SliceParameters* slice_parameters,
       const long long* indices, int column_count, short* grids) {
  INIT_THREAD;
  int column = pop_coordinate(thread, GRID_CELLS), row = pop_coordinate(thread, GRID_CELLS);
  const SliceParameters& parameters = slice_parameters[indices[thread]];
  short* cell = grids + thread * GRID_PLANES * CELL_COUNT + row * GRID_CELLS + column;
  int total = 0, minimum = MAX_ACTIVATION;
  for (int quadrant = 0; quadrant < 4; quadrant++) {
    const int* band = bands + (thread * SUBCELLS + 2 * row + quadrant / 2) * column_count;
    int pair = pool_subcell(2 * column + quadrant % 2, parameters.left, parameters.width,
                            [&](int x) { return x >= 0 && x < column_count ? band[x] : 0; });
    total += cell[quadrant * CELL_COUNT] = (short)pair;
    minimum = min(minimum, pair >> 16);
  }
  cell[MIN_PLANE * CELL_COUNT] = minimum;
  cell[MEAN_PLANE * CELL_COUNT] = total >> 2;
}

__device__ inline void sort_pair(int& lower, int& upper) {
  int minimum = min(lower, upper);
  upper = max(lower, upper), lower = minimum;
}

KERNEL(build_context_inputs, const short* grids, const long long* grid_indices,
       const SliceParameters* slice_parameters, const long long* indices, int* workspaces,
       int workspace_size, int start, int plane_size) {
  INIT_THREAD;
  int column = pop_coordinate(thread, GRID_CELLS), row = pop_coordinate(thread, GRID_CELLS);
  const SliceParameters& parameters = slice_parameters[indices[thread]];
  auto read_cell = [&](long long index, int plane) {
    long long plane_offset = (grid_indices[index] * GRID_PLANES + plane) * CELL_COUNT;
    return (int)grids[plane_offset + row * GRID_CELLS + column];
  };
  int neighbour_count = parameters.neighbour_count, nearest[2], side_means[2];
  for (int side = 0; side < 2; side++) {
    int total = nearest[side] = read_cell(parameters.neighbours[side][0], MEAN_PLANE);
    for (int i = 1; i < neighbour_count; i++)
      total += read_cell(parameters.neighbours[side][i], MEAN_PLANE);
    side_means[side] = total * ((1 << WEIGHT_BITS) / neighbour_count) >> WEIGHT_BITS;
  }
  int* out = workspaces + thread * workspace_size + start + row * (GRID_CELLS + 1) + column;
  long long anchor = parameters.anchor;
  out[0] = pack_pair(read_cell(anchor, 0), read_cell(anchor, 1));
  out[plane_size] = pack_pair(read_cell(anchor, 2), read_cell(anchor, 3));
  out[2 * plane_size] = pack_pair(read_cell(anchor, MIN_PLANE), (nearest[0] + nearest[1]) >> 1);
  out[3 * plane_size] =
      pack_pair(min(side_means[0], side_means[1]), max(side_means[0], side_means[1]));
  out[4 * plane_size] = pack_pair(parameters.global_features[0], parameters.global_features[1]);
  if (parameters.model_format < 2) return;

  int samples[LONG_RANGE_SAMPLES];
#pragma unroll
  for (int i = 0; i < LONG_RANGE_SAMPLES; i++)
    samples[i] = read_cell(parameters.long_range_samples[i], MEAN_PLANE);
  SORT_LONG_RANGE_SAMPLES(samples);
  // The sum of two odd squares has an irrational root, so rounding cannot change the truncation.
  int dy = 2 * row + 1 - GRID_CELLS, dx = 2 * column + 1 - GRID_CELLS;
  int radius = (int)(sqrt((double)(dy * dy + dx * dx)) * ONE / GRID_CELLS);
  int gradient = max(nearest[0] - nearest[1], nearest[1] - nearest[0]) >> 1;
  out[5 * plane_size] = pack_pair((samples[5] + samples[6]) >> 1, samples[2]);
  out[6 * plane_size] = pack_pair(samples[9], parameters.long_range_span);
  out[7 * plane_size] = pack_pair(gradient, radius);
}
