/* Tells nccltap where in the program its NCCL calls come from. Nothing needs linking, but for -ldl
 * before glibc 2.34. Every function does nothing where the library is not preloaded, and can be
 * called from any thread at any time, but not from a signal handler. */
#ifndef NCCLTAP_H
#define NCCLTAP_H

/* NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C too. */
#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>

typedef enum nccltap_category {
  NCCLTAP_INHERIT, /* That of the enclosing range, if any. */
  NCCLTAP_FORWARD,
  NCCLTAP_BACKWARD,
  NCCLTAP_OPTIMIZER,
  NCCLTAP_COMMUNICATION,
  NCCLTAP_MEMORY,
  NCCLTAP_DATA
} nccltap_category;

#define NCCLTAP_NEXT_STEP (-1)
#define NCCLTAP_UNKNOWN (-1)

/* What the library exports as `nccltap_api_v1`. It never changes: more would be a second table. */
typedef struct nccltap_api {
  void (*range_push)(const char* name, int category, const char* metadata);
  void (*range_pop)(void);
  void (*step_begin)(int64_t number);
  void (*step_end)(void);
  void (*set_paused)(int paused);
  void (*flush)(void);
  void (*memory_snapshot)(int device, int64_t allocated, int64_t reserved, int64_t peak);
} nccltap_api;

/* Null where the library is not loaded. */
static inline const nccltap_api* nccltap_find_api(void) {
  static const nccltap_api* known;
  static int has_looked;
  if (__atomic_load_n(&has_looked, __ATOMIC_ACQUIRE) == 0) {
    void* program = dlopen(NULL, RTLD_LAZY);
    void* found = program != NULL ? dlsym(program, "nccltap_api_v1") : NULL;
    /* The program must not find this miss in its own dlerror(). */
    dlerror();
    __atomic_store_n(&known, (const nccltap_api*)found, __ATOMIC_RELAXED);
    __atomic_store_n(&has_looked, 1, __ATOMIC_RELEASE);
  }
  return __atomic_load_n(&known, __ATOMIC_RELAXED);
}

/* Opens a range on this thread. `metadata` is any text, or NULL. Both texts are copied. */
static inline void nccltap_range_push(const char* name, nccltap_category category,
                                      const char* metadata) {
  if (nccltap_find_api() != NULL) {
    nccltap_find_api()->range_push(name, (int)category, metadata);
  }
}

/* Closes this thread's innermost range. */
static inline void nccltap_range_pop(void) {
  if (nccltap_find_api() != NULL) {
    nccltap_find_api()->range_pop();
  }
}

/* Ends the open step and begins another, for all threads. Takes a number or NCCLTAP_NEXT_STEP. */
static inline void nccltap_step(int64_t number) {
  if (nccltap_find_api() != NULL) {
    nccltap_find_api()->step_begin(number);
  }
}

/* Until the next step begins, calls belong to none. */
static inline void nccltap_step_end(void) {
  if (nccltap_find_api() != NULL) {
    nccltap_find_api()->step_end();
  }
}

/* Until nccltap_resume, this process's calls are numbered but not recorded. */
static inline void nccltap_pause(void) {
  if (nccltap_find_api() != NULL) {
    nccltap_find_api()->set_paused(1);
  }
}

static inline void nccltap_resume(void) {
  if (nccltap_find_api() != NULL) {
    nccltap_find_api()->set_paused(0);
  }
}

/* Waits, for at most two seconds, until the journal holds all that has happened. */
static inline void nccltap_flush(void) {
  if (nccltap_find_api() != NULL) {
    nccltap_find_api()->flush();
  }
}

/* Records what the program's allocator holds on a GPU, in bytes. Any may be NCCLTAP_UNKNOWN. */
static inline void nccltap_memory_snapshot(int device, int64_t allocated, int64_t reserved,
                                           int64_t peak) {
  if (nccltap_find_api() != NULL) {
    nccltap_find_api()->memory_snapshot(device, allocated, reserved, peak);
  }
}

#ifdef __cplusplus
namespace nccltap {

/* A range that lasts as long as this object. */
class Range {
 public:
  explicit Range(const char* name, nccltap_category category = NCCLTAP_INHERIT,
                 const char* metadata = NULL) {
    nccltap_range_push(name, category, metadata);
  }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() { nccltap_range_pop(); }
};

} /* namespace nccltap */
#endif
/* NOLINTEND(modernize-*, readability-identifier-naming) */

#endif
