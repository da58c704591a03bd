// Turns renames, links, removals and changes of metadata into journal entries.
#include "probe.h"

static struct entry *draft_change(struct header *header, enum kind kind, int fd, int to_folder, const char *to) {
  struct stat status, target;
  // Asking the kernel about `to` first also keeps us from reading a bad pointer.
  long target_error = to ? SYS(newfstatat, to_folder, to, &target, AT_SYMLINK_NOFOLLOW) : -ENOENT;
  if (SYS(fstat, fd, &status) || !(S_ISREG(status.st_mode) || kind == RENAME) || target_error == -EFAULT) return NULL;
  FOR_EACH_ROOM(room) {
    char name[room], to_name[room];
    *to_name = 0;
    enum naming naming = resolve(fd, name, room);
    if (naming == NAMED && to) naming = resolve_new(to_folder, to, to_name, room);
    if (naming == NO_ROOM) continue;
    if (naming == NAMELESS) return NULL;
    if (kind == REMOVE) wait_for_recorder(status.st_ino);
    if (!target_error) wait_for_recorder(target.st_ino);
    int flags = S_ISREG(status.st_mode) ? 0 : S_ISDIR(status.st_mode) ? DIRECTORY : SPECIAL;
    if (flags) header->links++;
    struct entry *entry = draft(kind == LINK && !status.st_nlink ? "" : name, to_name, &status, flags);
    if (entry) entry->changed_before = entry->changed;
    return entry;
  }
  return NULL;
}

// With no path, the subject is `folder` itself.
struct change begin_change(enum kind kind, int folder, const char *path, bool follow, int to_folder, const char *to) {
  struct change change = {NULL, -1};
  struct header *header = journal();
  if (!header) return change;
  int fd = path ? SYS(openat, folder, path, O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW)) : folder;
  if (fd == -EMFILE) lose_name();
  if (fd < 0) return change;
  change.entry = draft_change(header, kind, fd, to_folder, to);
  if (change.entry && kind != REMOVE) {
    change.fd = fd;
    change.owns_fd = path != NULL;
  } else if (path) {
    SYS(close, fd);
  }
  return change;
}

long end_change(struct change change, enum kind kind, int flags, long result) {
  if (!change.entry) return result;
  struct stat status;
  if (change.fd >= 0 && !SYS(fstat, change.fd, &status)) describe(change.entry, &status);
  if (change.owns_fd) SYS(close, change.fd);
  change.entry->flags |= flags;
  commit(change.entry, result ? NOTHING : kind);
  return result;
}
