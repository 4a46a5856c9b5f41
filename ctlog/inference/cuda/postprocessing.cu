// Label and measure the patches of cpu/postprocessing.py, with one thread per row. The host then
// selects their final labels.
//
// A pixel's parent is the start of its run, and a run's parent is an earlier run of its patch.
// After `label_patches`, a root stores -1 - (its patch index).

struct SliceRow {
  unsigned char* packed_labels;
  int* parents;
  int slice, row, column_count, top, bottom, left, right;

  __device__ SliceRow(long long thread, const SliceParameters* slice_parameters,
                      const long long* indices, int row_count, int column_count,
                      unsigned char* all_packed_labels, int* all_parents)
      : column_count(column_count) {
    row = pop_coordinate(thread, row_count), slice = thread;
    packed_labels = all_packed_labels + thread * row_count * column_count;
    parents = all_parents + thread * row_count * column_count;
    const long long* box = slice_parameters[indices[thread]].box;
    top = box[0], bottom = box[1], left = box[2], right = box[3];
  }

  __device__ int get_label(int y, int x) const {
    return packed_labels[y * column_count + x] & LABEL_MASK;
  }

  template <typename Visitor>
  __device__ void for_each_run(Visitor visit) const {
    for (int start = left, stop; start < right && row >= top && row < bottom; start = stop) {
      int label = get_label(row, start);
      for (stop = start + 1; stop < right && get_label(row, stop) == label;) stop++;
      visit(start, stop, label, row * column_count + start);
    }
  }

  __device__ int find_root(int offset) const {
    const volatile int* shared_parents = parents;
    for (int parent; (parent = shared_parents[offset]) >= 0 && parent != offset;) offset = parent;
    return offset;
  }

  __device__ int get_patch_index(int offset) const { return -1 - parents[find_root(offset)]; }
};

#define ROW_KERNEL(name, ...) \
  KERNEL(name, const SliceParameters* slice_parameters, const long long* indices, int row_count, \
         int column_count, unsigned char* packed_labels, int* parents, ##__VA_ARGS__)
#define INIT_ROW \
  INIT_THREAD; \
  SliceRow line(thread, slice_parameters, indices, row_count, column_count, packed_labels, parents)

ROW_KERNEL(encode_runs) {
  INIT_ROW;
  line.for_each_run([&](int start, int stop, int, int offset) {
    for (int i = 0; i < stop - start; i++) line.parents[offset + i] = offset;
  });
}

ROW_KERNEL(union_runs) {
  INIT_ROW;
  if (line.row <= line.top) return;
  line.for_each_run([&](int start, int stop, int label, int offset) {
    bool is_merged = false;
    for (int x = max(start - 1, line.left); x < min(stop + 1, line.right); x++) {
      bool has_same_label = line.get_label(line.row - 1, x) == label;
      int first = offset, second = (line.row - 1) * column_count + x;
      // Link the higher root to the lower. If another thread linked it first, retry from there.
      while (has_same_label && !is_merged &&
             (first = line.find_root(first)) != (second = line.find_root(second))) {
        int higher = max(first, second);
        second = min(first, second);
        first = atomicMin(line.parents + higher, second);
        if (first == higher) break;
      }
      is_merged = has_same_label;
    }
  });
}

ROW_KERNEL(label_patches, int* patch_count) {
  INIT_ROW;
  line.for_each_run([&](int, int, int, int offset) {
    int root = line.find_root(offset);
    line.parents[offset] = root == offset ? -1 - atomicAdd(patch_count, 1) : root;
  });
}

// `patches` is zero-initialised, except that `left` is `column_count`.
ROW_KERNEL(measure_patches, const int* margin_probabilities, Patch* patches, int* slice_indices) {
  INIT_ROW;
  int row = line.row, y = row - line.top;
  line.for_each_run([&](int start, int stop, int label, int offset) {
    int patch_index = line.get_patch_index(offset), length = stop - start;
    int middle = line.left + (start + stop - 2 * line.left) / 2, probability_sum = 0;
    Patch& patch = patches[patch_index];
    if (line.parents[offset] < 0) {
      patch.label = label, patch.top = y, patch.seed_column = start - line.left;
      slice_indices[patch_index] = line.slice;
    }
    atomicAdd(&patch.area, length);
    atomicMax(&patch.bottom, y + 1);
    atomicMin(&patch.left, start - line.left);
    atomicMax(&patch.right, stop - line.left);
    if (start == line.left || stop == line.right || row == line.top || row == line.bottom - 1)
      patch.touches_border = true;
    atomicAdd(patch.contacts + line.get_label(row, max(start - 1, line.left)), 1);
    atomicAdd(patch.contacts + line.get_label(row, min(stop, line.right - 1)), 1);
    atomicAdd(patch.contacts + line.get_label(max(row - 1, line.top), middle), length);
    atomicAdd(patch.contacts + line.get_label(min(row + 1, line.bottom - 1), middle), length);
    const unsigned char* row_labels = line.packed_labels + row * column_count;
    for (int x = start; x < stop && label > BARK; x++)
      probability_sum += margin_probabilities[row_labels[x] >> LABEL_BITS];
    if (label == BACKGROUND || label == BARK)
      probability_sum = length * margin_probabilities[row_labels[middle] >> LABEL_BITS];
    atomicAdd(&patch.probability_sum, probability_sum);
  });
}

// Overwrites the packed labels with the final label of each pixel's patch.
ROW_KERNEL(write_labels, const int* patch_labels) {
  INIT_ROW;
  line.for_each_run([&](int start, int stop, int, int offset) {
    int label = patch_labels[line.get_patch_index(offset)];
    for (int i = 0; i < stop - start; i++) line.packed_labels[offset + i] = label;
  });
}
