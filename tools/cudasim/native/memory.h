// The memory that a kernel may touch, with a record of who touched each cell last.
//
// A race is found from that record, not from a wrong result, so one run in any order finds it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "runtime.h"

namespace cudasim {

enum class Action { kRead, kWrite, kAtomic };

// Who made an access, and after how many barriers.
struct Access {
  std::int64_t block = -1;  // -1: nobody yet
  int thread = 0;
  int block_barriers = 0;
  int warp_barriers = 0;

  // Whether nothing orders this earlier access before `now`.
  bool races_with(const Access& now, bool is_shared) const {
    if (block < 0) return false;
    if (block != now.block) return !is_shared;  // each block has its own shared memory
    if (thread == now.thread || block_barriers != now.block_barriers) return false;
    return thread / 32 != now.thread / 32 || warp_barriers == now.warp_barriers;
  }
};

class Cell {
 public:
  // Records the access. Returns what is wrong with it, or null.
  const char* visit(Action action, const Access& now, bool is_shared) {
    const auto races = [&](const Access& earlier) { return earlier.races_with(now, is_shared); };
    if (is_shared && action != Action::kWrite && write_.block != now.block) {
      return "read of uninitialised shared memory";
    }
    if (races(write_)) {
      return action == Action::kRead ? "race: read after write" : "race: write after write";
    }
    if (action != Action::kRead && (races(first_read_) || races(last_read_))) {
      return "race: write after read";
    }
    if (races(atomic_)) return action == Action::kAtomic ? nullptr : "race: access after atomic";

    if (action == Action::kWrite) write_ = now;
    if (action == Action::kAtomic) atomic_ = now;
    if (action == Action::kRead) {
      // Two readers are enough: a later writer can be one of them, but not both.
      if (!races(first_read_)) {
        first_read_ = now;
      } else {
        last_read_ = now;
      }
    }
    return nullptr;
  }

 private:
  Access write_, atomic_, first_read_, last_read_;
};

// An argument's buffer, or one shared array.
class Region {
 public:
  // A cell stands for `grain` bytes.
  Region(const void* base, Size bytes, Size grain, bool is_shared)
      : base_(reinterpret_cast<std::uintptr_t>(base)),
        bytes_(bytes),
        grain_(grain),
        is_shared_(is_shared) {}

  bool holds(std::uintptr_t address, Size bytes) const {
    return address >= base_ && bytes <= bytes_ && address - base_ <= bytes_ - bytes;
  }

  const char* visit(std::uintptr_t address, Size bytes, Action action, const Access& now) {
    const Size offset = address - base_;
    for (Size cell = offset / grain_; cell * grain_ < offset + bytes; ++cell) {
      if (const char* fault = pages_[cell / kPage][cell % kPage].visit(action, now, is_shared_)) {
        return fault;
      }
    }
    return nullptr;
  }

 private:
  static constexpr Size kPage = 32;  // cells are made on demand, so that arrays may be huge
  std::uintptr_t base_;
  Size bytes_, grain_;
  bool is_shared_;
  std::unordered_map<Size, std::array<Cell, kPage>> pages_;
};

class Memory {
 public:
  static constexpr Size kSharedLimit = 48 << 10;

  void add_buffer(const void* base, Size bytes, Size grain) {
    regions_.emplace_back(base, bytes, grain, false);
  }

  // The shared array known by `key`, or null if there is no room for it. It is aligned as declared
  // and no better, and lies far from other memory, so that a bad cast or index shows.
  void* shared_array(const void* key, Size bytes, Size alignment) {
    for (const SharedArray& array : shared_) {
      if (array.key == key) return array.base;
    }
    if ((shared_bytes_ += bytes) > kSharedLimit) return nullptr;
    std::unique_ptr<char[]> storage(new char[3 * kSharedLimit]);
    const auto middle = reinterpret_cast<std::uintptr_t>(storage.get()) + kSharedLimit;
    void* base = reinterpret_cast<void*>(middle / 256 * 256 + alignment);
    regions_.emplace_back(base, bytes, alignment < 4 ? alignment : 4, true);
    shared_.push_back({key, base, std::move(storage)});
    return base;
  }

  // Records the access. Returns what is wrong with it, or null.
  const char* visit(const void* pointer, Size bytes, Action action, const Access& now) {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    for (Region& region : regions_) {
      if (region.holds(address, bytes)) return region.visit(address, bytes, action, now);
    }
    return action == Action::kRead ? "out-of-bounds read" : "out-of-bounds write";
  }

 private:
  struct SharedArray {
    const void* key;
    void* base;
    std::unique_ptr<char[]> storage;
  };

  std::vector<Region> regions_;
  std::vector<SharedArray> shared_;
  Size shared_bytes_ = 0;
};

}  // namespace cudasim
