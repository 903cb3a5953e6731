// Threads that stand by for a quick run of short passes. Waking a sleeping thread takes as long as
// a small layer's whole pass, so capsnet/kernels/_team.py lends the pool's threads for the whole
// run, and they wait here without the GIL.
#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <thread>

#include "portable.h"

// Lives in zeroed memory that Python owns.
class Team {
 public:
  // Calls task(0) to task(count - 1), on this thread and on any that are serving.
  void share_out(Index count, const std::function<void(Index)>& task) {
    Job job{task, count};
    job_ = &job;
    job.work();
    job_ = nullptr;
    while (visitors_ > 0) std::this_thread::yield();
    if (job.error) std::rethrow_exception(job.error);
  }

  static void serve(Team* team) {
    for (; !team->dismissed_; std::this_thread::yield()) {
      if (!team->job_) continue;
      team->visitors_++;  // from here on, a job that is still posted outlives the visit
      if (Job* job = team->job_) job->work();
      team->visitors_--;
    }
  }

  static void dismiss(Team* team) { team->dismissed_ = true; }

 private:
  struct Job {
    const std::function<void(Index)>& task;
    const Index count;
    std::atomic<Index> next{0};
    std::atomic<bool> failed{false};
    std::exception_ptr error{};

    void work() {
      try {
        for (Index n = next++; n < count; n = next++) task(n);
      } catch (...) {
        if (!failed.exchange(true)) error = std::current_exception();
      }
    }
  };

  std::atomic<Job*> job_;
  std::atomic<int> visitors_;
  std::atomic<bool> dismissed_;
};
