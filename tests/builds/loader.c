// Usage: loader FUNCTION LIBRARY...
// Calls the function of each library on a thread that ends only after all of them are unloaded.
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

static void *use_libraries(void *arguments) {
  char **words = arguments;
  void *libraries[64];
  int count = 0;
  for (char **path = words + 2; *path; path++)
    if (!(libraries[count++] = dlopen(*path, RTLD_NOW))) exit(2);
  for (int i = 0; i < count; i++)
    if (((unsigned (*)(void))dlsym(libraries[i], words[1]))() != 105) exit(3);
  for (int i = 0; i < count; i++) dlclose(libraries[i]);
  return NULL;
}

int main(int count, char **arguments) {
  pthread_t thread;
  return pthread_create(&thread, NULL, use_libraries, arguments) || pthread_join(thread, NULL);
}
