// What /proc tells about processes. Both boot and the probe use it, so it keeps no state.
#pragma once
#include "sys.h"

#define INIT_NAME "lineage-init"

enum stat_field { PARENT = 4, START_TIME = 22, ARGUMENTS_START = 48, ARGUMENTS_END = 49 };

struct process_list {
  long fd, size, at;
  _Alignas(8) char entries[1024];
};
#define FOR_EACH_PROCESS(pid) \
  struct process_list list;   \
  list_processes(&list);      \
  for (long pid; (pid = next_process(&list));)
void list_processes(struct process_list *);
long next_process(struct process_list *);  // 0 after the last, when it has closed the list.

long read_file(const char *path, char *to, size_t room);
char *process_file(long pid, const char *name, char *to, size_t room);
unsigned long number(const char *text, int base);
unsigned long stat_field(long pid, enum stat_field);
bool pid_1_would_get(long pid, int signal);
