// A pool of our own, because prebuilt TBB and OpenMP hide their synchronization from
// ThreadSanitizer, and because kernels' thread-local scratch must not meet work stealing.
#include "onnxquant/support/parallel.h"

#include "onnxquant/support/serial.h"
#include "onnxquant/system/cores.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace onnxquant {
namespace {

thread_local bool inside_job = false;
thread_local bool is_serial = false;
std::atomic<int> requested_threads = 0;

class Job {
 public:
  Job(int64_t count, FunctionRef<void(int64_t)> body) : count_(count), body_(body) {}

  void work() {
    inside_job = true;
    for (int64_t index = next_++; index < count_; index = next_++) {
      try {
        body_(index);
      } catch (...) {
        next_ = count_;
        const std::lock_guard lock(mutex_);
        if (!error_ || index < error_index_) {
          error_ = std::current_exception();
          error_index_ = index;
        }
      }
    }
    inside_job = false;
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  int64_t count_;
  FunctionRef<void(int64_t)> body_;
  std::atomic<int64_t> next_ = 0;
  std::mutex mutex_;
  std::exception_ptr error_;
  int64_t error_index_ = 0;
};

/// Layers follow each other within microseconds, sooner than a sleeping thread wakes.
template <class Condition>
void spin_briefly(const Condition& condition) {
  constexpr int kSpins = 200;
  for (int spin = 0; spin < kSpins && !condition(); ++spin) std::this_thread::yield();
}

class Pool {
 public:
  ~Pool() {
    announce([&] { stopping_ = true; });
    for (std::thread& worker : workers_) worker.join();
  }

  void run(Job& job, int helpers) {
    const std::lock_guard one_job_at_a_time(caller_mutex_);
    while (workers_.size() < static_cast<size_t>(helpers)) {
      workers_.emplace_back([this] { serve(); });
    }
    announce([&] {
      job_ = &job;
      free_seats_ = helpers;
    });
    job.work();
    spin_briefly([&] { return working_ == 0; });
    std::unique_lock lock(mutex_);
    free_seats_ = 0;
    finished_.wait(lock, [&] { return working_ == 0; });
  }

 private:
  template <class Change>
  void announce(const Change& change) {
    {
      const std::lock_guard lock(mutex_);
      change();
      ++generation_;
    }
    announced_.notify_all();
  }

  void serve() {
    for (uint64_t seen = 0;;) {
      const auto has_news = [&] { return generation_ != seen; };
      spin_briefly(has_news);
      std::unique_lock lock(mutex_);
      announced_.wait(lock, has_news);
      seen = generation_;
      if (stopping_) return;
      if (free_seats_ == 0) continue;
      --free_seats_;
      ++working_;
      Job& job = *job_;
      lock.unlock();
      job.work();
      lock.lock();
      if (--working_ == 0) finished_.notify_one();
    }
  }

  std::mutex caller_mutex_;
  std::mutex mutex_;
  std::condition_variable announced_;
  std::condition_variable finished_;
  std::vector<std::thread> workers_;
  Job* job_ = nullptr;
  int free_seats_ = 0;
  bool stopping_ = false;
  std::atomic<int> working_ = 0;
  std::atomic<uint64_t> generation_ = 0;
};

}  // namespace

void set_thread_count(int count) { requested_threads = count; }

int thread_count() {
  static const int cores = os::usable_cores();
  return requested_threads > 0 ? requested_threads.load() : cores;
}

void make_thread_serial() { inside_job = is_serial = true; }

bool is_serial_thread() { return is_serial; }

int available_threads() { return inside_job ? 1 : thread_count(); }

void parallel_for_each(int64_t count, FunctionRef<void(int64_t)> body) {
  const int64_t threads = std::min<int64_t>(count, available_threads());
  if (threads <= 1) {
    for (int64_t index = 0; index < count; ++index) body(index);
    return;
  }
  static Pool pool;
  Job job(count, body);
  pool.run(job, static_cast<int>(threads) - 1);
  job.rethrow();
}

void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  grain = std::max<int64_t>(grain, 1);
  parallel_for_each((count + grain - 1) / grain, [&](int64_t piece) {
    body(piece * grain, std::min(count, (piece + 1) * grain));
  });
}

}  // namespace onnxquant
