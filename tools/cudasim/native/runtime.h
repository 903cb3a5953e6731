// What a simulated kernel calls in the runtime. Like device.h, it needs no standard library.
#pragma once

struct dim3 {
  unsigned x, y, z;
};

namespace cudasim {

struct Indices {
  dim3 thread_index, block_index, block_size, grid_size;
};

using Bits = unsigned long long;
using Size = __SIZE_TYPE__;

#pragma GCC visibility push(default)
// Constant for as long as one thread can tell.
[[gnu::const]] Indices indices();
[[gnu::const]] int lane();

void check_launch_bounds(int most_threads, int blocks_per_multiprocessor = 1);
void sync_block(int line);
void sync_warp();
Bits shuffle(unsigned mask, Bits value, int source_lane);
void note_atomic(void* address, Size bytes);
void* static_shared(const void* key, Size bytes, Size alignment);
void* dynamic_shared();
#pragma GCC visibility pop

}  // namespace cudasim
