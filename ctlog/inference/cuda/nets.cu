// The context net, with the program and layout of cpu/context_net.py; and the window net.

// `taps` and `weights` concatenate those of all in-plane orientations.
KERNEL(run_step, const Step* steps, const long long* taps, const int* weights, int tap_count,
       int weight_count, const long long* orientations, int step_index, int side, int* workspaces,
       int workspace_size) {
  INIT_THREAD;
  const Step step = steps[step_index];
  int pixel_stride = (side * side + PIXELS_PER_THREAD - 1) / PIXELS_PER_THREAD;
  int first_pixel = pop_coordinate(thread, pixel_stride);
  int group = pop_coordinate(thread, step.output_count / WIDTH_STEP);
  int sums[PIXELS_PER_THREAD][WIDTH_STEP];
  int* pixels[PIXELS_PER_THREAD];
  taps += orientations[thread] % FLIP_SLICES * tap_count + step.first_tap;
  weights += orientations[thread] % FLIP_SLICES * weight_count + step.first_weight;
  weights += group * (step.tap_count + 1) * WIDTH_STEP;
  for (int p = 0; p < PIXELS_PER_THREAD; p++) {
    int pixel = min(first_pixel + p * pixel_stride, side * side - 1);  // excess repeats the last
    pixels[p] = workspaces + thread * workspace_size + pixel + pixel / side;
    for (int i = 0; i < WIDTH_STEP; i++) sums[p][i] = weights[i];
  }
  for (int tap = 0; tap < (int)step.tap_count; tap++) {
    weights += WIDTH_STEP;
    for (int p = 0; p < PIXELS_PER_THREAD; p++) {
      int inputs = pixels[p][taps[tap]];
      for (int i = 0; i < WIDTH_STEP; i++)
        sums[p][i] += (short)inputs * (short)weights[i] + (inputs >> 16) * (weights[i] >> 16);
    }
  }
  auto requantize = [&](int sum) { return clip(sum >> step.shift, step.low, step.high); };
  for (int p = 0; p < PIXELS_PER_THREAD; p++)
    for (int i = 0; i < WIDTH_STEP; i += 2)
      pixels[p][step.output_offset + (group * WIDTH_STEP + i) / 2 * step.plane_size] =
          pack_pair(requantize(sums[p][i]), requantize(sums[p][i + 1]));
}

// Splits fine planes into polyphase planes (direction -1), or adds the latter to the former (1).
KERNEL(resample_planes, int side, int direction, int fine_start, int fine_count, int fine_size,
       int phase_start, int phase_size, int* workspaces, int workspace_size) {
  INIT_THREAD;
  int column = pop_coordinate(thread, 2 * side), row = pop_coordinate(thread, 2 * side);
  int plane = pop_coordinate(thread, fine_count);
  int* workspace = workspaces + thread * workspace_size;
  int& fine = workspace[fine_start + plane * fine_size + row * (2 * side + 1) + column];
  int& phase = workspace[phase_start + (4 * plane + 2 * (row % 2) + column % 2) * phase_size +
                         row / 2 * (side + 1) + column / 2];
  if (direction < 0) phase = fine;
  else fine = pack_pair(clip((short)fine + (short)phase, 0, MAX_ACTIVATION),
                        clip((fine >> 16) + (phase >> 16), 0, MAX_ACTIVATION));
}

__device__ inline int lerp_fixed(int start, int end, int fraction) {
  return start + ((end - start) * fraction >> FRACTION_BITS);
}

// Fuses the gate, normalisation, the window net and the argmax. `cell_tables` comes from
// `build_cell_tables`. Only a model without a context net reads `gates`.
KERNEL(classify_slices, Slices slices, const SliceParameters* slice_parameters,
       const long long* indices, int row_count, int column_count, int height, int width,
       const int* cell_tables, const unsigned char* gates, const int* workspaces,
       const long long* output_offsets, const long long* orientations, int plane_size,
       unsigned char* packed_labels) {
  INIT_THREAD;
  int x = pop_coordinate(thread, width), y = pop_coordinate(thread, height);
  const SliceParameters& parameters = slice_parameters[indices[thread]];
  int row = parameters.box[0] + y, column = parameters.box[2] + x;
  if (row >= parameters.box[1] || column >= parameters.box[3]) return;
  unsigned char& out = packed_labels[(thread * row_count + row) * column_count + column];
  const int* table = cell_tables + thread * 4 * (height + width);
  auto read_row_table = [&](int field) { return table[field * (height + width) + y]; };
  auto read_column_table = [&](int field) { return table[field * (height + width) + height + x]; };
  int inputs[WINDOW_INPUTS + CONTEXT_CHANNELS], logits[CLASS_COUNT];
  const int orientation = HAS_CONTEXT ? orientations[thread] : 0;

#if HAS_CONTEXT
  const int pitch = GRID_CELLS + 1, gated_labels[] = GATED_LABELS;
  const int* context = workspaces + output_offsets[thread];
  auto read_channel = [&](int channel, int cell) {
    int pair = context[channel / 2 * plane_size + cell];
    return channel % 2 ? pair >> 16 : (int)(short)pair;
  };
  int gate_cell = read_row_table(CELL) * pitch + read_column_table(CELL);
  for (int i = 0; i < sizeof(gated_labels) / sizeof(int); i++)
    if (read_channel(CONTEXT_CHANNELS + i, gate_cell) > GATE_THRESHOLD) {
      out = CERTAIN | gated_labels[i];
      return;
    }
  int cell = read_row_table(LOWER_CELL) * pitch + read_column_table(LOWER_CELL);
  int row_fraction = read_row_table(FRACTION), column_fraction = read_column_table(FRACTION);
#pragma unroll
  for (int i = 0; i < CONTEXT_CHANNELS; i++) {
    int left = lerp_fixed(read_channel(i, cell), read_channel(i, cell + pitch), row_fraction);
    int right =
        lerp_fixed(read_channel(i, cell + 1), read_channel(i, cell + pitch + 1), row_fraction);
    inputs[WINDOW_INPUTS + i] = lerp_fixed(left, right, column_fraction);
  }
#else
  out = gates[(thread * GRID_CELLS + read_row_table(CELL)) * GRID_CELLS + read_column_table(CELL)];
  if (out != UNDECIDED) return;
#endif

  const long long window[] = {parameters.window[orientation >= FLIP_SLICES], indices[thread],
                              parameters.window[orientation < FLIP_SLICES]};
#pragma unroll
  for (int z = 0; z < 3; z++) {
    Plane plane(slices, slice_parameters, window[z], row_count, column_count);
#pragma unroll
    for (int i = 0; i < 9; i++) {
      int dy = (orientation & TRANSPOSE ? i % 3 : i / 3) - 1;
      int dx = (orientation & TRANSPOSE ? i / 3 : i % 3) - 1;
      inputs[9 * z + i] = plane(row + (orientation & FLIP_ROWS ? -dy : dy),
                                column + (orientation & FLIP_COLUMNS ? -dx : dx));
    }
  }
  inputs[27] =
      (int)sqrtf((float)(read_row_table(SQUARED_OFFSET) + read_column_table(SQUARED_OFFSET)));
  RUN_WINDOW_NET(inputs, logits);

  int label = 0, best = logits[0], second = -(1 << 30);
#pragma unroll
  for (int i = 1; i < CLASS_COUNT; i++) {
    second = max(second, min(best, logits[i]));
    if (logits[i] > best) label = i, best = logits[i];
  }
  out = min((best - second) >> MARGIN_SHIFT, MAX_MARGIN) << LABEL_BITS | label;
}
