// Starts LLVM's runtime in a Rust program if LLVM_XRAY says so: `fdr` records, and `count` counts
// the calls.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

static unsigned long calls;

__attribute__((constructor)) static void start() {
  const char* mode = getenv("LLVM_XRAY");
  if (!mode) return;
  if (strcmp(mode, "fdr") == 0) {
    __xray_log_select_mode("xray-fdr");
    __xray_log_init_mode("xray-fdr", "func_duration_threshold_us=0:no_file_flush=true");
  } else {
    __xray_set_handler([](int32_t, XRayEntryType type) { calls += type == ENTRY; });
    atexit([] { fprintf(stderr, "%lu\n", calls); });
  }
  if (__xray_patch() != SUCCESS) abort();
}
