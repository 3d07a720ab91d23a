// workload MODE OPTIONS THREADS ROUNDS [typed] [throw] [blocked]
// Each thread calls `round` ROUNDS times.

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <unistd.h>
#include <vector>
#include <xray/xray_interface.h>
#include <xray/xray_log_interface.h>

#define TRACED [[clang::xray_always_instrument]] __attribute__((noinline))

thread_local volatile long sink;
bool logs_typed_events, throws, blocks;

namespace app {
template <class T> TRACED void leaf(T value) { sink = value; }

[[clang::xray_log_args(1)]] TRACED void handle(long id) {
  leaf<int>(id);
  sink = 0;
}

TRACED void forward(long id) { [[clang::musttail]] return leaf<long>(id); }

TRACED void descend(int levels) {
  if (levels > 0) descend(levels - 1);
  sink = levels;
}

TRACED void thrower() { throw 1; }

TRACED void catcher() {
  try {
    thrower();
  } catch (int) {
    sink = 0;
  }
}

TRACED void round(long id) {
  handle(id);
  forward(id);
  descend(2);
  if (throws) catcher();
  __xray_customevent("tick", 4);
#ifdef TYPED_EVENTS
  // With constant arguments, clang 22's sled for a typed event crashes.
  const char *volatile text = "typed";
  volatile size_t type = 3, size = 5;
  if (logs_typed_events) __xray_typedevent(type, text, size);
#endif
  sink = 0;
}

TRACED void work(long rounds) {
  for (long id = 0; id < rounds; id++) round(id);
  sink = 0;
}
} // namespace app

[[clang::xray_never_instrument]] int main(int count, char **arguments) {
  for (int index = 5; index < count; index++) {
    logs_typed_events |= !strcmp(arguments[index], "typed");
    throws |= !strcmp(arguments[index], "throw");
    blocks |= !strcmp(arguments[index], "blocked");
  }
  __xray_log_select_mode(arguments[1]);
  __xray_log_init_mode(arguments[1], arguments[2]);
  __xray_patch();
  long rounds = atol(arguments[4]);
  std::vector<std::thread> others;
  // Basic mode never writes the main thread's last records, so others do the work.
  for (int index = 0; index < atoi(arguments[3]); index++) others.emplace_back(app::work, rounds);
  static std::atomic<bool> is_blocked;
  if (blocks) {
    std::thread([] {
      app::leaf<char>(0);
      is_blocked = true;
      pause();
    }).detach();
    while (!is_blocked) usleep(100);
    app::work(rounds);
  }
  for (auto &thread : others) thread.join();
  __xray_log_finalize();
  __xray_log_flushLog();
}
