// Definitions that all kernels use. codegen.py prepends the constants and the structs.
//
// Every kernel has one thread per output and no shared memory, so a host compiler can build it too.

#define KERNEL(name, ...) \
  extern "C" __global__ void name(long long thread_count, __VA_ARGS__)
#define INIT_THREAD \
  long long thread = blockIdx.x * (long long)blockDim.x + threadIdx.x; \
  if (thread >= thread_count) return

// Removes the fastest-varying coordinate from a flat index, and returns it.
__device__ inline int pop_coordinate(long long& index, int extent) {
  int coordinate = index % extent;
  index /= extent;
  return coordinate;
}

__device__ inline int clip(int value, int low, int high) { return min(max(value, low), high); }
__device__ inline int pack_pair(int low, int high) { return (low & 0xFFFF) | (high * 65536); }

typedef const Voxel* const* Slices;

// A slice that is normalised on access.
struct Plane {
  const Voxel* values;
  int row_count, column_count;
  float gain, offset;

  __device__ Plane(Slices slices, const SliceParameters* slice_parameters, long long index,
                   int row_count, int column_count)
      : values(slices[index]), row_count(row_count), column_count(column_count),
        gain(slice_parameters[index].gain), offset(slice_parameters[index].offset) {}

  // Pixels outside the slice are air. The explicit roundings prevent a fused multiply-add.
  __device__ int operator()(int row, int column) const {
    if (row < 0 || row >= row_count || column < 0 || column >= column_count) return 0;
    float scaled = __fadd_rn(__fmul_rn(values[row * column_count + column], gain), offset);
    return (int)fminf(fmaxf(scaled, -ONE / 4), MAX_ACTIVATION);
  }
};
