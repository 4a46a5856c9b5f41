// The subset of CUDA that is needed to run ctlog's kernels on the host.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#define __global__
#define __device__

using std::max;
using std::min;

struct Dim { long long x; };
thread_local Dim blockIdx, blockDim{1}, threadIdx{0};

float __fadd_rn(float a, float b) { return a + b; }
float __fmul_rn(float a, float b) { return a * b; }
int atomicAdd(int* address, int value) { return std::exchange(*address, *address + value); }
int atomicMin(int* address, int value) { return std::exchange(*address, +min(*address, value)); }
int atomicMax(int* address, int value) { return std::exchange(*address, +max(*address, value)); }

// Runs the threads serially, out of order and with some in excess, as a GPU may.
template <typename... Args, size_t... index>
void run_threads(void (*kernel)(long long, Args...), long long thread_count, void** args,
                 std::index_sequence<index...>) {
  for (int first : {3, 0, 6, 1, 5, 2, 4})
    for (blockIdx.x = first; blockIdx.x < thread_count + 7; blockIdx.x += 7)
      kernel(thread_count, *(Args*)args[index]...);
}

// Returns false unless `type_codes` (`p` for a pointer, `i` for an int) matches the signature.
template <typename... Args>
bool launch_kernel(void (*kernel)(long long, Args...), long long thread_count, void** args,
                   const char* type_codes) {
  const char expected[] = {
      (std::is_pointer_v<Args> ? 'p' : std::is_same_v<Args, int> ? 'i' : '?')..., 0};
  if (std::strcmp(type_codes, expected)) return false;
  run_threads(kernel, thread_count, args, std::index_sequence_for<Args...>{});
  return true;
}
