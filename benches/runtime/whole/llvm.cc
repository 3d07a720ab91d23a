// Starts LLVM's runtime in a Rust program if LLVM_XRAY says so: `fdr` records, and `count` counts
// the calls of each function.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

static unsigned long calls[1 << 20];

__attribute__((constructor)) static void start() {
  const char* mode = getenv("LLVM_XRAY");
  if (!mode) return;
  if (strcmp(mode, "fdr") == 0) {
    const char* options = "func_duration_threshold_us=0:no_file_flush=true";
    if (__xray_log_select_mode("xray-fdr") != XRAY_REGISTRATION_OK) abort();
    if (__xray_log_init_mode("xray-fdr", options) != XRAY_LOG_INITIALIZED) abort();
  } else {
    __xray_set_handler([](int32_t id, XRayEntryType type) { calls[id] += type == ENTRY; });
    atexit([] {
      for (int id = 0; id < 1 << 20; id++)
        if (calls[id]) fprintf(stderr, "%d %lu\n", id, calls[id]);
    });
  }
  if (__xray_patch() != SUCCESS) abort();
}
