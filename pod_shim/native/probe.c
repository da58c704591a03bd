// Turns descriptors and paths into journal entries.
#include "probe.h"

#include "environment.h"

enum { MAX_SCOPE = 64, MAX_TEXT = 65000 };
#define THREAD_LOCAL static _Thread_local __attribute__((tls_model("initial-exec")))

THREAD_LOCAL char thread_scope[MAX_SCOPE];
static char process_scopes[2][MAX_SCOPE];  // In turn, so that other threads never see half a name.
static _Atomic int process_turn;
// git reads a whole tree only to see what has changed. What it checks out, always to a new file, is no result of the
// workload, and becomes an input once it is read.
static bool is_git;
static bool is_pip;  // It reads all that it installs, to compile it. That is no import.

const char *scope(void) { return *thread_scope ? thread_scope : process_scopes[process_turn]; }

void set_scope(const char *text, bool whole_process) {
  if (length(text) >= MAX_SCOPE) return;
  int turn = !process_turn;
  append(whole_process ? process_scopes[turn] : thread_scope, text);
  if (whole_process) process_turn = turn;
}

// The shell that started `kubectl lineage run` opened these. A file that takes standard error too is our log as well.
static void note_redirections(void) {
  struct stat output, errors;
  note_descriptor(0, READ, 0);
  if (!SYS(fstat, 1, &output) && !SYS(fstat, 2, &errors) && output.st_ino != errors.st_ino && !output.st_size)
    note_descriptor(1, WRITE, EMPTIED);
}

static uint64_t inherited_key(const struct stat *status) { return mix(mix(2, status->st_dev), status->st_ino); }

// Whoever started the workload opened these, so closing one reveals nothing.
static void remember_inherited(void) {
  struct stat status;
  for (int fd = 0; fd < 64; fd++)
    if (is_named_file(fd, &status)) seen(inherited_key(&status), true);
}

// As in the images that uv builds, where the only Python is off PATH.
static void offer_python(struct header *header) {
  char program[sizeof header->python];
  long size = SYS(readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program);
  if (size <= 0 || size == sizeof program) return;
  program[size] = 0;
  uint64_t wanted = PYTHON_WANTED;
  if (!after(base_name(program), "python")) return;
  if (!atomic_compare_exchange_strong(&header->python_search, &wanted, PYTHON_CLAIMED)) return;
  append(header->python, program);
  header->python_search = PYTHON_OFFERED;
}

// Scripts build on these variables, as in PYTHONPATH=${PYTHONPATH:-/app}. Their children get ours back from exec.
static void hide_from_scripts(const char *program) {
  static const char *const names[] = {"sh", "bash", "dash", "zsh", "ksh", "make", NULL};
  if (!program || !&environ || !environ || !is_named(program + (*program == '-'), names)) return;
  withdraw(own_path(), after(hooks_variable, HOOKS_VARIABLE), environ);
}

static bool runs_pip(int argc, char **argv) {
  static const char *const names[] = {"pip", "pip3", NULL};
  if (argc < 3 || !after(base_name(*argv), "python")) return false;
  return is_named(argv[equal(argv[1], "-m") ? 2 : 1], names);
}

// musl passes constructors no arguments, but then there is no own_path either.
__attribute__((constructor)) static void start(int argc, char **argv, char **env) {
  struct header *header = attach(env);
  if (*journal_variable) hide_from_scripts(*argv);
  if (!header) return;
  is_git = *argv && equal(base_name(*argv), "git");
  is_pip = runs_pip(argc, argv);
  if (!header->attached && !atomic_exchange(&header->attached, 1)) {
    note_redirections();
    remember_inherited();
    inspect_own_program();
  }
  if (header->python_search == PYTHON_WANTED) offer_python(header);
  note_libraries();
}

// AddressSanitizer refuses to start behind a preloaded library.
EXPORT const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }

// libc reads the clock without a system call.
int64_t time_of_day(void) {
  static int (*read_clock)(clockid_t, struct timespec *);
  struct timespec time;
  if (!read_clock) read_clock = find_next("clock_gettime");
  return read_clock && !read_clock(CLOCK_REALTIME, &time) ? nanoseconds(time) : now(CLOCK_REALTIME);
}

void describe(struct entry *entry, const struct stat *status) {
  entry->device = status->st_dev;
  entry->inode = status->st_ino;
  entry->bytes = status->st_size;
  entry->modified = nanoseconds(status->st_mtim);
  entry->changed = nanoseconds(status->st_ctim);
}

struct entry *draft(const char *name, const char *second, const struct stat *status, int flags) {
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

// Rust's tempfile crate renames by a system call of its own. So new files are asked their name again when closed.
static uint32_t new_names[4096];  // Hashes, by descriptor. A stale one costs only a needless entry.

static uint64_t version_key(const struct stat *status) {
  uint64_t key = mix(mix(mix(1, status->st_dev), status->st_ino), status->st_size);
  return mix(mix(key, nanoseconds(status->st_mtim)), nanoseconds(status->st_ctim));
}

// Says that a version was opened, where the key of that read also holds a scope or a name.
static uint64_t opened_key(const struct stat *status) { return mix(version_key(status), 1); }

static bool is_noted_once(enum kind kind) { return kind == READ || kind == VIEW; }

static void note_named(int fd, const char *name, const char *opened_as, uint64_t key, const struct stat *status,
                       enum kind kind, int flags) {
  if (is_pip && kind == READ && find(name, "-packages/")) return;
  if (status->st_nlink > 1) {
    key = mix_text(key, name);
    if (is_noted_once(kind) && seen(key, false)) return;
  }
  if (kind == READ && (status->st_nlink > 1 || *scope())) seen(opened_key(status), true);
  if (fd < (int)COUNT(new_names) && (kind == MOVED || flags & EMPTIED)) {
    uint32_t former = new_names[fd], hash = mix_text(0, name) | 1;
    new_names[fd] = hash;
    if (kind == MOVED && hash == former) return;
  }
  struct entry *entry = draft(name, opened_as, status, flags);
  if (entry) commit(entry, is_noted_once(kind) && seen(key, true) ? NOTHING : kind);
}

// A read is noted once for each version of a file and scope, so later epochs cost one fstat and add nothing.
static void note_file(int fd, const char *path, const struct stat *status, enum kind kind, int flags) {
  if (is_git && (is_noted_once(kind) || flags & AT_CLOSE)) return;
  uint64_t key = mix_text(version_key(status), scope());
  if (kind == VIEW) key = mix(key, VIEW);
  if (is_noted_once(kind) && status->st_nlink <= 1 && seen(key, false)) return;
  FOR_EACH_ROOM(room) {
    char name[room], opened_as[MAX_PATH / 8];
    enum naming naming = resolve_opened(fd, path, status, name, room, opened_as);
    if (naming == NAMED) note_named(fd, name, opened_as, key, status, kind, flags);
    if (naming != NO_ROOM) return;
  }
}

bool is_named_file(int fd, struct stat *status) {
  return !SYS(fstat, fd, status) && S_ISREG(status->st_mode) && status->st_nlink;
}

// This version of the file may never have been seen opened: it was changed while open, or an inline system call
// opened it, as those of Rust's rustix do.
void note_unless_opened(int fd, const struct stat *status) {
  if (seen(mix_text(version_key(status), ""), false) || seen(opened_key(status), false)) return;
  long flags = SYS(fcntl, fd, F_GETFL);
  if (flags < 0 || flags & O_PATH || seen(inherited_key(status), false)) return;
  note_file(fd, NULL, status, flags & O_ACCMODE ? WRITE : READ, AT_CLOSE);
}

// It may have been rewritten before it was deleted or replaced. Temporary files and shared memory are open for writing.
void note_deleted(int fd, const struct stat *status) {
  if (!(SYS(fcntl, fd, F_GETFL) & (O_ACCMODE | O_PATH))) note_file(fd, NULL, status, READ, AT_CLOSE | DELETED);
}

void note_descriptor(int fd, enum kind kind, int flags) {
  struct stat status;
  if (journal() && is_named_file(fd, &status)) note_file(fd, NULL, &status, kind, flags);
}

void note_status(enum kind kind, const struct stat *status) {
  struct entry *entry = journal() ? draft("", "", status, 0) : NULL;
  if (entry) commit(entry, kind);
}

void note_new_name(int fd) {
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
  if (created || flags & O_TRUNC) return EMPTIED;
  return (flags & O_ACCMODE) == O_WRONLY ? 0 : READABLE;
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
  if (is_git && flags & O_EXCL) return fd;
  int unread = repeats_trial(&status, flags) ? UNREAD : 0;
  bool writes = flags & (O_ACCMODE | O_TRUNC) || created;
  note_file(fd, path, &status, writes ? WRITE : READ, writes ? write_flags(flags, created) | unread : 0);
  set_sole_writer(fd, writes ? &status : NULL);
  // On Mountpoint for S3, a reader that comes after a shell's redirection would end the upload.
  if (writes) wait_for_recorder(status.st_ino);
  else note_reader(fd);
  if (!(flags & O_EXCL) && fd < (int)COUNT(new_names) && new_names[fd]) new_names[fd] = 0;
  return fd;
}

// An open that libc is about to make in a child, out of our sight.
void note_planned_open(int folder, const char *path, int flags) {
  char name[MAX_PATH];
  if (!SYS(faccessat, folder, path, F_OK)) {
    clear_the_way(folder, path, flags);
    note_path(folder, path, flags & O_ACCMODE ? WRITE : READ, flags & O_TRUNC ? PLANNED : write_flags(flags, false));
  } else if (flags & O_CREAT && journal()) {
    enum naming naming = resolve_new(folder, path, name, sizeof name);
    struct entry *entry = naming == NAMED ? draft(name, "", NULL, PLANNED) : NULL;
    if (naming == NO_ROOM) lose_name();
    if (entry) commit(entry, WRITE);
  }
}
