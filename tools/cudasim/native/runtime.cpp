// Runs a grid, one block after another, with a fiber for each thread.
//
// Kernels are compiled with -fsanitize=thread and a few of the undefined-behaviour checks, but are
// linked to the hooks at the end of this file in place of the sanitizers' own libraries. So the
// compiler reports each load and store to us, and a fault becomes a Python exception.
//
// One launch runs at a time; executor.py holds the lock.
#include "runtime.h"

#include <algorithm>
#include <deque>

#include "fiber.h"
#include "memory.h"

namespace cudasim {

// These three are mirrored in executor.py.
struct Buffer {
  const void* base;
  Size bytes, item_bytes;
};

struct Request {
  void (*run_thread)(void**);
  void** arguments;
  const Buffer* buffers;
  Size buffer_count;
  dim3 grid, block;
  Size dynamic_shared_bytes;
  std::int64_t first_block;
};

struct Fault {
  const char* what;  // null if all went well
  const void* code_address;
  std::int64_t block;
  int thread;
};

namespace {

enum class State { kReady, kAtShuffle, kAtWarpBarrier, kAtBlockBarrier, kDone };

struct Thread {
  explicit Thread(int number) : number(number), stack(number) {}

  const int number;
  Stack stack;
  Context context;
  dim3 index;
  State state;
  const void* waits_at;  // an address in the kernel's code
  int barrier_line;
  unsigned mask;  // of the lanes that it waits for
  int source_lane;
  Bits offered, received;
};

dim3 unflatten(std::uint64_t number, dim3 size) {
  return {unsigned(number % size.x), unsigned(number / size.x % size.y),
          unsigned(number / size.x / size.y)};
}

class Launch {
 public:
  explicit Launch(const Request& request)
      : request(request), thread_count(request.block.x * request.block.y * request.block.z) {
    while (int(threads.size()) < thread_count) threads.emplace_back(threads.size());
    for (Size n = 0; n < request.buffer_count; ++n) {
      const Buffer& buffer = request.buffers[n];
      memory.add_buffer(buffer.base, buffer.bytes, buffer.item_bytes);
    }
    dynamic_shared = memory.shared_array(nullptr, request.dynamic_shared_bytes, 16);
  }

  Fault run(void (*thread_main)()) {
    const std::int64_t blocks = std::int64_t(request.grid.x) * request.grid.y * request.grid.z;
    for (block = request.first_block; block < blocks && !fault.what; ++block) {
      block_index = unflatten(block, request.grid);
      run_block(thread_main);
    }
    return fault;
  }

  // The next three are called on the running thread's fiber.

  void wait(State state, const void* code_address) {
    running->state = state;
    running->waits_at = code_address;
    running->context.switch_to(scheduler);
  }

  // Does not return: the fiber is abandoned.
  void stop(const char* what, const void* code_address) {
    fault = {what, code_address, block, running->number};
    wait(State::kDone, code_address);
  }

  void check(const void* address, Size bytes, Action action, const void* code_address) {
    if (running->stack.holds(address)) return;
    const Access now{block, running->number, block_barriers, warp_barriers[running->number / 32]};
    if (const char* what = memory.visit(address, bytes, action, now)) stop(what, code_address);
  }

  const Request request;
  const int thread_count;
  Memory memory;
  void* dynamic_shared;
  dim3 block_index;
  Thread* running = nullptr;

 private:
  void run_block(void (*thread_main)()) {
    for (int n = 0; n < thread_count; ++n) {
      threads[n].index = unflatten(n, request.block);
      threads[n].state = State::kReady;
      threads[n].context.start_at(thread_main, threads[n].stack);
    }
    do {
      for (int first = 0; first < thread_count && !fault.what; first += 32) run_warp(first);
    } while (!fault.what && pass_block_barrier());
  }

  // Until each of its lanes has finished or reached a block barrier.
  void run_warp(int first) {
    Thread* lanes[32];
    const int count = std::min(32, thread_count - first);
    for (int lane = 0; lane < count; ++lane) lanes[lane] = &threads[first + lane];
    do {
      for (int lane = 0; lane < count && !fault.what; ++lane) {
        if (lanes[lane]->state != State::kReady) continue;
        running = lanes[lane];
        scheduler.switch_to(running->context);
      }
    } while (!fault.what && pass_warp_calls(lanes, count));
  }

  // Completes each shuffle or warp barrier whose lanes have all arrived. False if none did.
  bool pass_warp_calls(Thread* const* lanes, int count) {
    unsigned alive = 0, shuffling = 0, syncing = 0;
    for (int lane = 0; lane < count; ++lane) {
      alive |= unsigned(lanes[lane]->state != State::kDone) << lane;
      shuffling |= unsigned(lanes[lane]->state == State::kAtShuffle) << lane;
      syncing |= unsigned(lanes[lane]->state == State::kAtWarpBarrier) << lane;
    }
    if (syncing && syncing == alive) {
      ++warp_barriers[lanes[0]->number / 32];
      for (int lane = 0; lane < count; ++lane) {
        if (syncing >> lane & 1) lanes[lane]->state = State::kReady;
      }
      return true;
    }
    bool passed = false;
    for (int lane = 0; lane < count; ++lane) {
      Thread& thread = *lanes[lane];
      if (!(shuffling >> lane & 1) || thread.mask & alive & ~shuffling) continue;
      if (!(thread.mask >> lane & 1) || !((thread.mask & shuffling) >> thread.source_lane & 1)) {
        return blame(thread, "shuffle with a lane that takes no part");
      }
      thread.received = lanes[thread.source_lane]->offered;
      thread.state = State::kReady;
      passed = true;
    }
    if (passed || !(shuffling | syncing)) return passed;
    return blame(*lanes[__builtin_ctz(shuffling | syncing)],
                 "divergent warp: a lane named in the mask never arrives");
  }

  // False when the block has finished.
  bool pass_block_barrier() {
    const auto end = threads.begin() + thread_count;
    const auto waiting = std::find_if(threads.begin(), end, [](const Thread& thread) {
      return thread.state == State::kAtBlockBarrier;
    });
    if (waiting == end) return false;
    for (auto thread = threads.begin(); thread != end; ++thread) {
      if (thread->state == State::kDone) {
        return blame(*waiting, "divergent barrier: another thread has returned");
      }
      if (thread->barrier_line != waiting->barrier_line) {
        return blame(*waiting, "divergent barrier: another thread waits at a different one");
      }
      thread->state = State::kReady;
    }
    ++block_barriers;
    return true;
  }

  bool blame(const Thread& thread, const char* what) {
    fault = {what, thread.waits_at, block, thread.number};
    return false;
  }

  static inline std::deque<Thread> threads;  // kept between launches, for their stacks
  Context scheduler;
  Fault fault = {};
  std::int64_t block = 0;
  int block_barriers = 0;
  int warp_barriers[32] = {};
};

Launch* launch;

void thread_main() {
  launch->request.run_thread(launch->request.arguments);
  launch->wait(State::kDone, nullptr);
}

}  // namespace

#define CALLER __builtin_return_address(0)

Indices indices() {
  return {launch->running->index, launch->block_index, launch->request.block, launch->request.grid};
}

int lane() { return launch->running->number % 32; }

void check_launch_bounds(int most_threads, int) {
  if (launch->thread_count > most_threads) launch->stop("block exceeds __launch_bounds__", CALLER);
}

void sync_block(int line) {
  launch->running->barrier_line = line;
  launch->wait(State::kAtBlockBarrier, CALLER);
}

void sync_warp() { launch->wait(State::kAtWarpBarrier, CALLER); }

Bits shuffle(unsigned mask, Bits value, int source_lane) {
  Thread& thread = *launch->running;
  thread.mask = mask;
  thread.offered = value;
  thread.source_lane = source_lane & 31;
  launch->wait(State::kAtShuffle, CALLER);
  return thread.received;
}

void note_atomic(void* address, Size bytes) {
  launch->check(address, bytes, Action::kAtomic, CALLER);
}

void* static_shared(const void* key, Size bytes, Size alignment) {
  void* base = launch->memory.shared_array(key, bytes, alignment);
  if (!base) launch->stop("more than 48 KiB of shared memory", CALLER);
  return base;
}

void* dynamic_shared() { return launch->dynamic_shared; }

#pragma GCC visibility push(default)
extern "C" {

void cudasim_launch(const Request* request, Fault* fault) {
  Launch this_launch(*request);
  launch = &this_launch;
  *fault = this_launch.run(thread_main);
  launch = nullptr;
}

#define ACCESS_HOOKS(bytes)                                                              \
  void __tsan_read##bytes(void* at) { launch->check(at, bytes, Action::kRead, CALLER); } \
  void __tsan_write##bytes(void* at) { launch->check(at, bytes, Action::kWrite, CALLER); }
ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(16)
void __tsan_read_range(void* at, Size bytes) { launch->check(at, bytes, Action::kRead, CALLER); }
void __tsan_write_range(void* at, Size bytes) { launch->check(at, bytes, Action::kWrite, CALLER); }
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}

#define FAULT_HOOK(name, what) \
  void __ubsan_handle_##name() { launch->stop(what, CALLER); }
FAULT_HOOK(type_mismatch_v1, "misaligned access")
FAULT_HOOK(out_of_bounds, "out-of-bounds array index")
FAULT_HOOK(add_overflow, "integer overflow")
FAULT_HOOK(sub_overflow, "integer overflow")
FAULT_HOOK(mul_overflow, "integer overflow")
FAULT_HOOK(negate_overflow, "integer overflow")
FAULT_HOOK(divrem_overflow, "integer division by zero")

}  // extern "C"
#pragma GCC visibility pop

}  // namespace cudasim
