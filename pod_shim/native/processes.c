#include "processes.h"

#include <dirent.h>
#include <signal.h>

long read_file(const char *path, char *to, size_t room) {
  long fd = SYS(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), size = 0;
  for (long more; fd >= 0 && (more = SYS(read, fd, to + size, room - size - 1)) > 0;) size += more;
  if (fd >= 0) SYS(close, fd);
  to[size] = 0;
  return size;
}

char *process_file(long pid, const char *name, char *to, size_t room) {
  char path[64];
  append(append_number(append(path, "/proc/"), pid), name);
  read_file(path, to, room);
  return to;
}

unsigned long number(const char *text, int base) {
  unsigned long value = 0;
  for (; text && ((*text >= '0' && *text <= '9') || (base == 16 && *text >= 'a' && *text <= 'f')); text++)
    value = value * base + (*text <= '9' ? *text - '0' : *text - 'a' + 10);
  return value;
}

void list_processes(struct process_list *list) {
  list->fd = SYS(openat, AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  list->size = list->at = 0;
}

long next_process(struct process_list *list) {
  for (;;) {
    if (list->at == list->size) {
      list->at = 0;
      list->size = SYS(getdents64, list->fd, list->entries, sizeof list->entries);
      if (list->size <= 0) {
        SYS(close, list->fd);
        return 0;
      }
    }
    struct dirent64 *entry = (struct dirent64 *)(list->entries + list->at);
    list->at += entry->d_reclen;
    long pid = number(entry->d_name, 10);
    if (pid) return pid;
  }
}

// Fields are counted from the last bracket, since a process's name may hold anything.
unsigned long stat_field(long pid, enum stat_field field) {
  char content[1024];
  const char *text = process_file(pid, "/stat", content, sizeof content);
  for (const char *bracket; (bracket = find(text, ")"));) text = bracket + 1;
  for (int at = 2; text && at < field; at++)
    if ((text = find(text, " "))) text++;
  return number(text, 10);
}

// Linux drops the signals that PID 1 neither catches nor waits for. A process that runs gets a few more looks: it may
// block a signal only around a fork, and /proc hides a wait that has just ended. If the kernel will not say, it goes.
bool pid_1_would_get(long pid, int signal) {
  if (signal == SIGKILL || signal == SIGSTOP) return false;
  char text[2048];
  bool asleep = false, blocked = false;
  for (int tries = 0; tries < 10; tries++) {
    process_file(pid, "/status", text, sizeof text);
    const char *mask = find(text, "SigBlk:\t"), *caught = find(text, "SigCgt:\t");
    if (!mask || !caught || signal == SIGCONT || number(caught + 8, 16) >> (signal - 1) & 1) return true;
    blocked = number(mask + 8, 16) >> (signal - 1) & 1;
    asleep = find(text, "State:\tS");
    if (pid == SYS(gettid) || (asleep && blocked)) return blocked;
    if (asleep && length(process_file(pid, "/wchan", text, sizeof text)) > 1) return find(text, "sigtimedwait");
    SYS(nanosleep, &(struct timespec){.tv_nsec = 10000000});
  }
  return asleep || blocked;
}
