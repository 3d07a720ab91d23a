// The twin of `main.rs`, for what LLVM XRay has. The functions and their list are appended.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

extern std::vector<long (*)(long)> all;
static size_t records;

static double micros_since(auto start) {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
}

static void time_after(const char *name, auto between, auto work) {
  double quickest = 1e18;
  for (auto first = std::chrono::steady_clock::now(); micros_since(first) < 1e5;) {
    between();
    auto start = std::chrono::steady_clock::now();
    work();
    quickest = std::min(quickest, micros_since(start));
  }
  std::printf("%s\t%f\n", name, quickest);
}

static void time(const char *name, auto work) { time_after(name, [] {}, work); }

static void call_all() {
  for (auto function : all) function(1);
}

static void count(int32_t, XRayEntryType) { records++; }

int main() {
  auto start = std::chrono::steady_clock::now();
  __xray_patch();
  std::printf("the first `patch`\t%f\n", micros_since(start));
  __xray_set_handler(count);
  time_after("`patch`", [] { __xray_unpatch(), call_all(); }, __xray_patch);
  time_after("`unpatch`", [] { __xray_patch(), call_all(); }, __xray_unpatch);
  int id = all.size() / 2;
  time("`patch_function` and `unpatch_function`", [&] { __xray_patch_function(id), __xray_unpatch_function(id); });
  time("`set_handler` and `remove_handler`", [] { __xray_set_handler(count), __xray_remove_handler(); });

  bool has_failed = records < 2 * all.size();
  time("`logging`, from `select` to `flush`", [&] {
    __xray_log_select_mode("xray-fdr");
    has_failed |= __xray_log_init_mode("xray-fdr", "no_file_flush=true:grace_period_ms=0") != XRAY_LOG_INITIALIZED;
    __xray_log_finalize();
    __xray_log_process_buffers([](const char *, XRayBuffer) {});
    has_failed |= __xray_log_flushLog() != XRAY_LOG_FLUSHED;
  });
  return has_failed;
}
