// The twin of `main.rs`. The functions in `all` are appended.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>
#include <xray/xray_interface.h>

extern std::vector<long (*)(long)> all;
static size_t records;

int main(int, char **arguments) {
  bool wanted = arguments[1] == std::string("patch");
  __xray_set_handler([](int32_t, XRayEntryType) { records++; });
  double quickest = 1e18;
  for (int round = 0; round < 400; round++) {
    bool on = round % 2;
    auto start = std::chrono::steady_clock::now();
    on ? __xray_patch() : __xray_unpatch();
    std::chrono::duration<double, std::micro> took = std::chrono::steady_clock::now() - start;
    if (on == wanted) quickest = std::min(quickest, took.count());
    for (auto function : all) function(1);
  }
  std::printf("%f\n", quickest);
  return records != 200 * 2 * all.size();
}
