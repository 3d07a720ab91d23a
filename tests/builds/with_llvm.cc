// Both runtimes patch their own functions, from one instrumentation map.
#include <xray/xray_interface.h>

extern "C" unsigned run();
static int records;

[[clang::xray_always_instrument]] static unsigned traced() { return run(); }

int main() {
  __xray_set_handler([](int, XRayEntryType) { records++; });
  return __xray_patch() != SUCCESS || traced() != 105 || records != 2;
}
