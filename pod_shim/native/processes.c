// What /proc tells about the container's processes.
#include "boot.h"

#include <dirent.h>

long read_file(const char *path, char *to, size_t room) {
  long fd = SYS(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), size = 0;
  for (long more; fd >= 0 && (more = SYS(read, fd, to + size, room - size - 1)) > 0;) size += more;
  if (fd >= 0) SYS(close, fd);
  to[size] = 0;
  return size;
}

static const char *process_file(long pid, const char *name) {
  static char content[8192];
  char path[64];
  append(append_number(append(path, "/proc/"), pid), name);
  read_file(path, content, sizeof content);
  return content;
}

static unsigned long number(const char *text, int base) {
  unsigned long value = 0;
  for (; text && ((*text >= '0' && *text <= '9') || (base == 16 && *text >= 'a' && *text <= 'f')); text++)
    value = value * base + (*text <= '9' ? *text - '0' : *text - 'a' + 10);
  return value;
}

enum { PARENT = 4, START_TIME = 22 };

// Fields are counted from the last bracket, since a process's name may hold anything.
static unsigned long stat_field(long pid, int field) {
  const char *text = process_file(pid, "/stat");
  for (const char *bracket; (bracket = find(text, ")"));) text = bracket + 1;
  for (int at = 2; text && at < field; at++)
    if ((text = find(text, " "))) text++;
  return number(text, 10);
}

static bool in_our_container(long pid) {
  static char ours[8192];
  if (!*ours) read_file("/proc/self/cgroup", ours, sizeof ours);
  return equal(process_file(pid, "/cgroup"), ours);
}

static bool is_oldest(long root) {
  unsigned long started = stat_field(root, START_TIME);
  _Alignas(8) char entries[4096];
  long fd = SYS(openat, AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY);
  bool oldest = started;
  for (long size; oldest && (size = SYS(getdents64, fd, entries, sizeof entries)) > 0;)
    for (char *at = entries; oldest && at < entries + size; at += ((struct dirent64 *)at)->d_reclen) {
      long pid = number(((struct dirent64 *)at)->d_name, 10);
      unsigned long theirs = pid && pid != root && in_our_container(pid) ? stat_field(pid, START_TIME) : 0;
      oldest = !theirs || theirs > started || (theirs == started && pid > root);
    }
  SYS(close, fd);
  return oldest;
}

// The container's oldest process, if we are it or its descendant. `kubectl exec`, probes and lifecycle hooks get 0.
long container_root(void) {
  long root = SYS(getpid);
  for (long parent; root != 1 && (parent = stat_field(root, PARENT)) && in_our_container(parent);) root = parent;
  return root == 1 || is_oldest(root) ? root : 0;
}

// A signal that the process waits for counts as blocked, though /proc does not show it so.
bool handles_signal(long pid, int signal) {
  const char *status = process_file(pid, "/status"), *blocked = find(status, "SigBlk:\t"), *caught = find(status, "SigCgt:\t");
  if (!blocked || !caught) return true;
  if ((number(blocked + 8, 16) | number(caught + 8, 16)) >> (signal - 1) & 1) return true;
  return find(process_file(pid, "/wchan"), "sigtimedwait");
}

// "NAME.ATTEMPT-ID", from the kubelet's termination log at .../pods/UID/containers/NAME/ATTEMPT-ID. Else ".".
char *append_container_name(char *to) {
  static char mounts[1 << 18];
  read_file("/proc/self/mountinfo", mounts, sizeof mounts);
  for (const char *at = mounts, *name; (at = find(at, "/pods/")); at++) {
    if (!(name = find(at + 6, "/")) || !(name = after(name, "/containers/"))) continue;
    for (int size = 0; size < 100 && name[size] > ' '; size++) *to++ = name[size] == '/' ? '.' : name[size];
    return append(to, "");
  }
  return append(to, ".");
}
