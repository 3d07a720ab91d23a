// The cases of LLVM XRay, timed as `src/lib.rs` times the others.

#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <thread>
#include <vector>
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

constexpr uint64_t BATCH = 250000, BATCHES = 40, BUFFER_SIZE = 1 << 16, BUFFERS = 512;

using Function = uint64_t (*)(uint64_t);

[[clang::noinline]] uint64_t plain(uint64_t n) { return n * 3 + 1; }

[[clang::noinline, clang::xray_always_instrument]] uint64_t traced(uint64_t n) { return n * 3 + 1; }

[[clang::noinline, clang::xray_always_instrument]] uint64_t with_event(uint64_t n) {
  __xray_customevent("sixteen bytes...", 16);
  return n * 3 + 1;
}

[[clang::noinline, clang::xray_always_instrument]] uint64_t with_long_event(uint64_t n) {
  static char page[4096];
  __xray_customevent(page, sizeof page);
  return n * 3 + 1;
}

static void require(bool holds, const char *claim) {
  if (holds) return;
  std::fprintf(stderr, "not so: %s\n", claim);
  std::exit(1);
}

static double nanos_of(auto work) {
  auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

[[clang::noinline]] static void repeat(Function function) {
  asm volatile("" : "+r"(function));
  uint64_t sum = 0;
  for (uint64_t n = 0; n < BATCH; n++) sum += function(n);
  asm volatile("" : : "r"(sum));
}

static double nanos_per_call(int threads, Function function) {
  std::barrier barrier(threads);
  std::vector<std::vector<double>> times(threads);
  std::vector<std::jthread> pool;
  for (auto &own : times)
    pool.emplace_back([&] {
      for (uint64_t batch = 0; batch < BATCHES; batch++) {
        barrier.arrive_and_wait();
        own.push_back(nanos_of([&] { repeat(function); }));
      }
    });
  pool.clear();
  for (auto &own : times)
    std::ranges::transform(own, times[0], times[0].begin(), [](double a, double b) { return std::max(a, b); });
  return std::ranges::min(times[0]) / BATCH;
}

static double added_nanos(int threads, Function function, Function without) {
  return nanos_per_call(threads, function) - nanos_per_call(threads, without);
}

static uint64_t recorded_bytes;

static double in_fdr_mode(int threads, Function function, Function without) {
  auto options = "func_duration_threshold_us=0:no_file_flush=true:buffer_size=" +
                 std::to_string(BUFFER_SIZE) + ":buffer_max=" + std::to_string(BUFFERS);
  require(__xray_log_select_mode("xray-fdr") == XRAY_REGISTRATION_OK, "FDR mode is linked");
  require(__xray_log_init_mode("xray-fdr", options.c_str()) == XRAY_LOG_INITIALIZED, "it starts");
  require(__xray_patch() == SUCCESS, "the sleds are patched");
  double nanos = added_nanos(threads, function, without);
  __xray_log_finalize();
  __xray_log_process_buffers([](const char *, XRayBuffer buffer) { recorded_bytes += buffer.Size; });
  require(recorded_bytes > BUFFER_SIZE * BUFFERS * 9 / 10, "the buffers are full of records");
  return nanos;
}

static double with_empty_handler(int threads) {
  static int handled;
  __xray_set_handler([](int32_t, XRayEntryType) {});
  __xray_patch();
  double nanos = added_nanos(threads, traced, plain);
  __xray_set_handler([](int32_t, XRayEntryType) { handled++; });
  repeat(traced);
  require(handled == 2 * BATCH, "the handler is called");
  return nanos;
}

int main(int count, char **arguments) {
  std::string name = arguments[1];
  int threads = count > 2 ? std::atoi(arguments[2]) : 1;
  if (name == "off") std::printf("%f\n", added_nanos(threads, traced, plain));
  if (name == "fdr") std::printf("%f\n", in_fdr_mode(threads, traced, plain));
  if (name == "handler") std::printf("%f\n", with_empty_handler(threads));
  if (name == "event") std::printf("%f\n", in_fdr_mode(threads, with_event, traced));
  if (name == "long-event") std::printf("%f\n", in_fdr_mode(threads, with_long_event, traced));
}
