// The threads that help with C++ passes. Waking a sleeping thread takes as long as a small layer's
// whole pass, so a helper stands by for a moment after each pass, and only then goes to sleep.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "../common/portable.h"

namespace threads {

using Task = std::function<void(Index)>;

class Pool {
 public:
  // Never destroyed, so that its threads may outlive everything else.
  static Pool& get() {
    static Pool* pool = [] {
      pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });  // a child has no helpers
      return new Pool;
    }();
    return *pool;
  }

  void share_out(Index helpers, Index count, const Task& task) {
    Job job(task, count, helpers + 1);
    const std::unique_lock turn(turn_, std::try_to_lock);  // a second caller works alone
    if (turn) {
      job_ = &job;
      call(helpers);
    }
    job.work(0);
    if (turn) {
      job_ = nullptr;
      while (visitors_ > 0) std::this_thread::yield();
    }
    if (job.error) std::rethrow_exception(job.error);
  }

  void rest() { resting_ = true; }

 private:
  static constexpr std::chrono::microseconds kStandBy{500};

  // Each thread starts on its own run of the tasks, and only then helps with the others'. So from
  // pass to pass an array's parts stay with the same cores, and out of the slow paths between them.
  struct Job {
    struct alignas(64) Run {
      std::atomic<Index> next;
      Index stop;
    };

    const Task& task;
    std::vector<Run> runs;
    std::atomic<bool> failed{false};
    std::exception_ptr error{};

    Job(const Task& task, Index count, Index threads) : task(task), runs(threads) {
      for (Index n = 0; n < threads; n++) {
        runs[n].next = count * n / threads;
        runs[n].stop = count * (n + 1) / threads;
      }
    }

    void work(size_t thread) {
      try {
        for (size_t offset = 0; offset < runs.size(); offset++) {
          Run& run = runs[(thread + offset) % runs.size()];
          for (Index n = run.next++; n < run.stop; n = run.next++) task(n);
        }
      } catch (...) {
        if (!failed.exchange(true)) error = std::current_exception();
      }
    }
  };

  struct Helper {
    std::atomic<bool> called{false};
    std::mutex mutex;
    std::condition_variable bell;
  };

  void call(Index count) {
    resting_ = false;
    hire(count);
    for (Index n = 0; n < std::min<Index>(count, helpers_.size()); n++) {
      Helper& helper = helpers_[n];
      const std::lock_guard lock(helper.mutex);
      helper.called = true;
      helper.bell.notify_one();
    }
  }

  // A new thread inherits the caller's floating-point mode, and so flushes subnormal numbers too.
  void hire(Index count) {
    try {
      while (Index(helpers_.size()) < count) {
        Helper* const helper = &helpers_.emplace_back();
        std::thread(&Pool::serve, this, helper, helpers_.size()).detach();
      }
    } catch (const std::system_error&) {  // no more threads are allowed: work with those there are
      helpers_.pop_back();
    }
  }

  void serve(Helper* helper, size_t thread) {
    for (;;) {
      wait_for_call(*helper);
      visitors_++;  // from here on, a job that is still posted outlives the visit
      if (Job* job = job_) job->work(thread);
      visitors_--;
    }
  }

  void wait_for_call(Helper& helper) {
    const auto now = std::chrono::steady_clock::now;
    for (const auto until = now() + kStandBy; !resting_ && now() < until;) {
      if (helper.called && helper.called.exchange(false)) return;
      std::this_thread::yield();
    }
    std::unique_lock lock(helper.mutex);
    helper.bell.wait(lock, [&] { return helper.called.exchange(false); });
  }

  std::mutex turn_;
  std::deque<Helper> helpers_;
  std::atomic<Job*> job_{nullptr};
  std::atomic<int> visitors_{0};
  std::atomic<bool> resting_{false};
};

// Calls task(0) to task(count - 1) in no fixed order, on at most so many threads.
inline void share_out(Index threads, Index count, const Task& task) {
  if (std::min(threads, count) > 1) {
    return Pool::get().share_out(std::min(threads, count) - 1, count, task);
  }
  for (Index n = 0; n < count; n++) task(n);
}

// Sends the helpers to sleep at once, because other threads are about to need their cores.
inline void rest() { Pool::get().rest(); }

// Part n of `count` near-equal parts of a length. Each starts at a multiple.
struct Part {
  Index start, stop;

  Part(Index length, Index n, Index count, Index multiple = 1) {
    const Index units = (length + multiple - 1) / multiple;
    start = std::min(length, units * n / count * multiple);
    stop = std::min(length, units * (n + 1) / count * multiple);
  }

  Index size() const { return stop - start; }
};

// How many tasks to cut work into, given the least that is worth handing to another thread.
// A power of two shares out evenly on most machines.
inline Index count_tasks(Index work, Index least, Index most = 32) {
  Index tasks = 1;
  while (2 * tasks <= std::min(most, work / least)) tasks *= 2;
  return tasks;
}

}  // namespace threads
