// Loads libraries and calls NCCL as its arguments say. Each argument is one command:
//
//   open FILE, open-global FILE, close FILE, unlink FILE, chdir FOLDER
//   call FILE FUNCTION COUNT   a function of client.c
//   use ASKER SCOPE COUNT      the workload, through pointers from dlsym
//   find ASKER SCOPE NAME      whether dlsym finds it, and what dlerror says
//   locate ASKER SCOPE NAME    the same, and in which file
//   threads                    how many there are
//   maps                       prints /proc/self/maps
//
// A FILE, an ASKER or a SCOPE is a file that was opened, or `program`. A SCOPE can also be
// `default` or `next`.
#include <dirent.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void* (*ask)(void*, const char*);
static void* scope;

#define NCCL(name) ((__typeof__(name)*)ask(scope, #name))
#include "workload.h"

enum { kMostFiles = 1024 };

static struct {
  const char* name;
  void* handle;
} files[kMostFiles];
static int file_count;

static void* require(void* pointer, const char* what) {
  if (pointer == NULL) {
    fprintf(stderr, "no %s: %s\n", what, dlerror());
    exit(1);
  }
  return pointer;
}

static void open_file(const char* name, int mode) {
  const char* path = strcmp(name, "program") == 0 ? NULL : name;
  files[file_count].name = name;
  files[file_count++].handle = require(dlopen(path, RTLD_NOW | mode), name);
}

static void* handle_of(const char* name) {
  if (strcmp(name, "default") == 0 || strcmp(name, "next") == 0) {
    return name[0] == 'd' ? RTLD_DEFAULT : RTLD_NEXT;
  }
  for (int index = file_count - 1; index >= 0; --index) {
    if (strcmp(files[index].name, name) == 0) {
      return files[index].handle;
    }
  }
  return require(NULL, name);
}

static void* function_in(const char* file, const char* name) {
  return require(dlsym(handle_of(file), name), name);
}

static void leave_an_error(void) {
  dlopen("there-is-no-such-file.so", RTLD_NOW);
}

static void find(const char* name, int says_where) {
  // A look-up must replace or clear this, not pass it on.
  leave_an_error();
  void* found = ask(scope, name);
  const char* error = dlerror();
  printf("%s: %s", name, found != NULL ? "found" : "missing");
  if (error != NULL) {
    // The text begins with the name of a file.
    printf(", %s", strstr(error, ": ") + 2);
  }
  Dl_info place;
  if (says_where && found != NULL && dladdr(found, &place) != 0) {
    printf(" in %s", basename(place.dli_fname));
  }
  printf("\n");
}

static void count_threads(void) {
  DIR* tasks = require(opendir("/proc/self/task"), "list of threads");
  int count = 0;
  for (struct dirent* task = readdir(tasks); task != NULL; task = readdir(tasks)) {
    count += task->d_name[0] != '.';
  }
  closedir(tasks);
  printf("%d threads\n", count);
}

static void print_maps(void) {
  FILE* maps = require(fopen("/proc/self/maps", "r"), "list of mappings");
  for (int letter = getc(maps); letter != EOF; letter = getc(maps)) {
    putchar(letter);
  }
  fclose(maps);
}

static void look_up_and_act(const char* verb, char** words) {
  ask = function_in(words[0], "look_up");
  scope = handle_of(words[1]);
  if (strcmp(verb, "use") == 0) {
    run_workload(strtoul(words[2], NULL, 10));
  } else {
    find(words[2], strcmp(verb, "locate") == 0);
  }
}

static void obey(const char* verb, char** words) {
  if (strcmp(verb, "open") == 0) {
    open_file(words[0], RTLD_LOCAL);
  } else if (strcmp(verb, "open-global") == 0) {
    open_file(words[0], RTLD_GLOBAL);
  } else if (strcmp(verb, "close") == 0) {
    check(dlclose(handle_of(words[0])), "dlclose");
  } else if (strcmp(verb, "unlink") == 0) {
    check(unlink(words[0]), "unlink");
  } else if (strcmp(verb, "chdir") == 0) {
    check(chdir(words[0]), "chdir");
  } else if (strcmp(verb, "threads") == 0) {
    count_threads();
  } else if (strcmp(verb, "maps") == 0) {
    print_maps();
  } else if (strcmp(verb, "call") == 0) {
    int (*function)(size_t) = function_in(words[0], words[1]);
    check(function(strtoul(words[2], NULL, 10)), words[1]);
  } else {
    look_up_and_act(verb, words);
  }
}

int main(int count, char** commands) {
  open_file("program", RTLD_LOCAL);
  for (int index = 1; index < count; ++index) {
    const char* verb = strtok(commands[index], " ");
    char* words[3];
    for (int word = 0; word < 3; ++word) {
      words[word] = strtok(NULL, " ");
    }
    obey(verb, words);
  }
  printf("end\n");
  return 0;
}
