#include <csetjmp>

static std::jmp_buf place;

namespace jumps {
[[gnu::noinline]] void leap(int depth) {
  if (depth == 0) std::longjmp(place, 1);
  leap(depth - 1);
  asm volatile("");
}
[[gnu::noinline]] void land() { asm volatile(""); }
}

extern "C" void leap_and_land() {
  if (setjmp(place) == 0) jumps::leap(2);
  jumps::land();
  asm volatile("");
}
