// Turns descriptors and paths into journal entries.
#include "probe.h"

enum { MAX_SCOPE = 64, MAX_TEXT = 65000 };
#define THREAD_LOCAL static _Thread_local __attribute__((tls_model("initial-exec")))

THREAD_LOCAL char thread_scope[MAX_SCOPE];
static char process_scopes[2][MAX_SCOPE];  // In turn, so that other threads never see half a name.
static _Atomic int process_turn;

const char *scope(void) { return *thread_scope ? thread_scope : process_scopes[process_turn]; }

void set_scope(const char *text, bool whole_process) {
  if (length(text) >= MAX_SCOPE) return;
  int turn = !process_turn;
  append(whole_process ? process_scopes[turn] : thread_scope, text);
  if (whole_process) process_turn = turn;
}

// The shell that started `kubectl lineage run` opened these. A file that also takes standard error is a log of ours too.
static void note_redirections(void) {
  struct stat output, errors;
  note_descriptor(0, READ, 0);
  if (!SYS(fstat, 1, &output) && !SYS(fstat, 2, &errors) && output.st_ino != errors.st_ino)
    note_descriptor(1, WRITE, output.st_size ? 0 : EMPTIED);
}

// musl passes constructors no arguments, but then there is no own_path either.
__attribute__((constructor)) static void start(int argc, char **argv, char **env) {
  struct header *header = attach(env);
  if (!header) return;
  if (!header->attached && !atomic_exchange(&header->attached, 1)) note_redirections();
  note_libraries();
}

// AddressSanitizer refuses to start behind a preloaded library.
EXPORT const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

// libc reads the clock without a system call.
static int64_t time_of_day(void) {
  static int (*read_clock)(clockid_t, struct timespec *);
  struct timespec time;
  if (!read_clock) read_clock = find_next("clock_gettime");
  return read_clock && !read_clock(CLOCK_REALTIME, &time) ? nanoseconds(time) : now(CLOCK_REALTIME);
}

static void describe(struct entry *entry, const struct stat *status) {
  entry->device = status->st_dev;
  entry->inode = status->st_ino;
  entry->bytes = status->st_size;
  entry->modified = nanoseconds(status->st_mtim);
  entry->changed = nanoseconds(status->st_ctim);
}

static struct entry *draft(const char *name, const char *second, const struct stat *status, int flags) {
  char in_scope[MAX_SCOPE];
  size_t text_size = append(in_scope, scope()) - in_scope + length(name) + length(second) + 2;
  struct entry *entry = text_size < MAX_TEXT ? reserve(text_size) : NULL;
  if (!entry) return NULL;
  append(append(append(entry->text, in_scope) + 1, name) + 1, second);
  entry->text_size = text_size;
  entry->flags = flags | (status && status->st_nlink > 1 ? LINKED : 0);
  entry->at = time_of_day();
  if (status) describe(entry, status);
  return entry;
}

void note_text(enum kind kind, const char *text, const char *detail) {
  struct entry *entry = journal() ? draft(text, detail, NULL, 0) : NULL;
  if (entry) commit(entry, kind);
}

static bool lose_name(void) {
  struct header *header = journal();
  if (header) header->lost |= LOST_NAME;
  return false;
}

// The kernel's name for a descriptor: absolute, with no links. False for the kernel's own files.
static bool resolve(int fd, char name[MAX_PATH]) {
  char link[48];
  append_number(append(link, "/proc/self/fd/"), fd);
  long size = SYS(readlinkat, AT_FDCWD, link, name, MAX_PATH);
  if (size == -ENOENT) {  // The main thread has ended.
    append_number(append(link, "/proc/thread-self/fd/"), fd);
    size = SYS(readlinkat, AT_FDCWD, link, name, MAX_PATH);
  }
  if (size <= 0 || size == MAX_PATH) return lose_name();
  name[size] = 0;
  struct stat status;
  if (size > 10 && equal(name + size - 10, " (deleted)") && !SYS(fstat, fd, &status) && !status.st_nlink)
    name[size - 10] = 0;
  return *name == '/' && !after(name, "/proc/") && !after(name, "/sys/");
}

// The name that `path` would have if it were created.
static bool resolve_new(int folder, const char *path, char name[MAX_PATH]) {
  size_t end = length(path);
  if (end >= MAX_PATH) return false;
  while (end && path[end - 1] == '/') end--;
  size_t start = end;
  while (start && path[start - 1] != '/') start--;
  append(name, path);
  append(name + start, start ? "" : ".");
  long fd = SYS(openat, folder, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0) return false;
  bool known = resolve(fd, name);
  SYS(close, fd);
  if (!known) return false;
  char *to = name + (name[1] ? length(name) : 0);
  if (to + end - start + 2 > name + MAX_PATH) return lose_name();
  for (*to++ = '/'; start < end;) *to++ = path[start++];
  *to = 0;
  return true;
}

static uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

static uint64_t mix_text(uint64_t hash, const char *text) {
  while (*text) hash = mix(hash, *text++);
  return mix(hash, 0);
}

// The key of `name`'s folder, for the table of those that were seen to be reached by no symbolic link.
static uint64_t folder_key(const char *name) {
  struct header *header = journal();
  uint64_t hash = header ? ~header->links : 0, key = 0;
  for (; *name; name++) {
    hash = hash * 1099511628211 ^ *name;
    if (*name == '/') key = hash;
  }
  return mix(mix(0, key), 0);
}

// Asking /proc costs more than the open itself did. In a known folder, a path that is no link needs no resolving.
// On a network file system the second look-up could be a round trip, so this is for local disks.
static bool is_resolved(const char *path, const struct stat *status, char name[MAX_PATH]) {
  if (!path || !(status->st_dev & 0xfff00)) return false;
  char *end = name;
  if (*path != '/') {
    long size = SYS(getcwd, name, MAX_PATH);
    if (size < 2) return false;
    end = append(name + size - (size == 2 ? 2 : 1), "/");
    path = after(path, "./") ?: path;
  }
  if (end + length(path) >= name + MAX_PATH) return false;
  append(end, path);
  if (!seen(folder_key(name), false)) return false;
  if (end == name) return SYS(readlinkat, AT_FDCWD, name, &(char){0}, 1) == -EINVAL;
  struct stat named;  // Another thread may have changed the working folder.
  return !SYS(newfstatat, AT_FDCWD, name, &named, AT_SYMLINK_NOFOLLOW) && named.st_ino == status->st_ino;
}

// Rust's tempfile crate renames by a system call of its own. So new files are asked their name again when closed.
static uint32_t new_names[4096];  // Hashes, by descriptor. A stale one costs only a needless entry.

// A read is noted once for each version of a file and scope, so later epochs cost one fstat and add nothing.
static void note_file(int fd, const char *path, const struct stat *status, enum kind kind, int flags) {
  char name[MAX_PATH];
  uint64_t key = mix(mix(mix(1, status->st_dev), status->st_ino), status->st_size);
  key = mix_text(mix(mix(key, nanoseconds(status->st_mtim)), nanoseconds(status->st_ctim)), scope());
  bool one_name = status->st_nlink <= 1;
  if (kind == READ && one_name && seen(key, false)) return;
  if (!is_resolved(path, status, name)) {
    if (!resolve(fd, name)) return;
    if (path) seen(folder_key(name), true);
  }
  if (!one_name) key = mix_text(key, name);
  if (kind == READ && !one_name && seen(key, false)) return;
  if (fd < (int)COUNT(new_names) && (kind == MOVED || flags & EMPTIED)) {
    uint32_t former = new_names[fd], hash = mix_text(0, name) | 1;
    new_names[fd] = hash;
    if (kind == MOVED && hash == former) return;
  }
  struct entry *entry = draft(name, "", status, flags);
  if (entry) commit(entry, kind == READ && seen(key, true) ? NOTHING : kind);
}

static bool is_named_file(int fd, struct stat *status) {
  return !SYS(fstat, fd, status) && S_ISREG(status->st_mode) && status->st_nlink;
}

void note_descriptor(int fd, enum kind kind, int flags) {
  struct stat status;
  if (journal() && is_named_file(fd, &status)) note_file(fd, NULL, &status, kind, flags);
}

void note_close(int fd) {
  if ((unsigned)fd >= COUNT(new_names) || !new_names[fd]) return;
  note_descriptor(fd, MOVED, 0);
  new_names[fd] = 0;
}

void note_path(int folder, const char *path, enum kind kind, int flags) {
  long fd = journal() ? SYS(openat, folder, path, O_PATH | O_CLOEXEC) : -1;
  if (fd < 0) return;
  note_descriptor(fd, kind, flags);
  SYS(close, fd);
}

// Afterwards, a file that the call created looks just like an empty one that it found.
bool would_create(int folder, const char *path, int flags) {
  if ((flags & (O_CREAT | O_EXCL | O_TRUNC)) != O_CREAT) return flags & O_CREAT;
  return journal() && SYS(faccessat, folder, path, F_OK) == -ENOENT;
}

static int write_flags(int flags, bool created) {
  return created || flags & O_TRUNC ? EMPTIED : (flags & O_ACCMODE) == O_WRONLY ? 0 : READABLE;
}

// HDF5 tries a file read-write, reads nothing, and at once opens it again to truncate it.
static bool repeats_trial(const struct stat *status, int flags) {
  THREAD_LOCAL ino_t tried;
  THREAD_LOCAL int64_t tried_at;
  bool repeats = tried == status->st_ino && flags == (O_RDWR | O_CREAT | O_TRUNC) &&
                 now(CLOCK_MONOTONIC) - tried_at < 1000000000;
  tried = flags == O_RDWR ? status->st_ino : 0;
  if (tried) tried_at = now(CLOCK_MONOTONIC);
  return repeats;
}

int note_open(int fd, const char *path, int flags, bool created) {
  struct stat status;
  if (fd < 0 || flags & (O_PATH | O_DIRECTORY) || !journal() || !is_named_file(fd, &status)) return fd;
  int unread = repeats_trial(&status, flags) ? UNREAD : 0;
  if (flags & (O_ACCMODE | O_TRUNC) || created)
    note_file(fd, path, &status, WRITE, write_flags(flags, created) | unread);
  else
    note_file(fd, path, &status, READ, 0);
  if (!(flags & O_EXCL) && fd < (int)COUNT(new_names) && new_names[fd]) new_names[fd] = 0;
  return fd;
}

// An open that libc is about to make in a child, out of our sight.
void note_planned_open(int folder, const char *path, int flags) {
  char name[MAX_PATH];
  if (!SYS(faccessat, folder, path, F_OK)) {
    note_path(folder, path, flags & O_ACCMODE ? WRITE : READ, flags & O_TRUNC ? PLANNED : write_flags(flags, false));
  } else if (flags & O_CREAT && journal() && resolve_new(folder, path, name)) {
    struct entry *entry = draft(name, "", NULL, PLANNED);
    if (entry) commit(entry, WRITE);
  }
}

// NFS and FUSE keep a deleted file under a hidden name while it is open, and then its folder cannot be removed.
static void wait_for_recorder(struct header *header, ino_t inode) {
  for (size_t slot = 0; slot < COUNT(header->held); slot++)
    for (int waited = 0; header->held[slot] == inode && waited < 2000; waited++) {
      header->wanted = inode;
      SYS(nanosleep, &(struct timespec){.tv_nsec = 1000000});
    }
}

// With no path, the subject is `folder` itself.
struct change begin_change(enum kind kind, int folder, const char *path, bool follow, int to_folder, const char *to) {
  struct change change = {NULL, -1};
  struct header *header = journal();
  if (!header) return change;
  int fd = path ? SYS(openat, folder, path, O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW)) : folder;
  if (fd == -EMFILE) lose_name();
  if (fd < 0) return change;
  char name[MAX_PATH], to_name[MAX_PATH];
  *to_name = 0;
  struct stat status, target;
  // Asking the kernel about `to` first also keeps us from reading a bad pointer.
  long target_error = to ? SYS(newfstatat, to_folder, to, &target, AT_SYMLINK_NOFOLLOW) : -ENOENT;
  if (!SYS(fstat, fd, &status) && (S_ISREG(status.st_mode) || kind == RENAME) && target_error != -EFAULT &&
      resolve(fd, name) && (!to || resolve_new(to_folder, to, to_name))) {
    if (kind == REMOVE) wait_for_recorder(header, status.st_ino);
    if (!target_error) wait_for_recorder(header, target.st_ino);
    int flags = S_ISREG(status.st_mode) ? 0 : S_ISDIR(status.st_mode) ? DIRECTORY : SPECIAL;
    if (flags) header->links++;
    change.entry = draft(kind == LINK && !status.st_nlink ? "" : name, to_name, &status, flags);
    if (change.entry) change.entry->changed_before = change.entry->changed;
  }
  if (change.entry && kind != REMOVE)
    change.fd = path ? fd : ~fd;
  else if (path)
    SYS(close, fd);
  return change;
}

// A negative change.fd is the complement of the caller's own descriptor, which stays open.
long end_change(struct change change, enum kind kind, int flags, long result) {
  if (!change.entry) return result;
  if (kind != REMOVE) {
    struct stat status;
    if (!SYS(fstat, change.fd < 0 ? ~change.fd : change.fd, &status)) describe(change.entry, &status);
    if (change.fd >= 0) SYS(close, change.fd);
  }
  change.entry->flags |= flags;
  commit(change.entry, result ? NOTHING : kind);
  return result;
}
