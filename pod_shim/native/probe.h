// The probe is loaded through LD_PRELOAD. It links to nothing, takes no lock, allocates nothing and keeps no
// descriptor, so it is safe under any allocator, in signal handlers and after vfork.
#pragma once
#include "journal.h"

#define SCOPE_VARIABLE "LINEAGE_SCOPE="
extern char **environ __attribute__((weak));

// The assembler name keeps these apart from libc's own declarations.
#define WRAP(type, name, parameters)                 \
  EXPORT type wrap_##name parameters __asm__(#name); \
  type wrap_##name parameters
#define NEXT(name)                                             \
  ({                                                           \
    static void *next;                                         \
    (typeof(&wrap_##name))(next ?: (next = find_next(#name))); \
  })

// libraries.c
void *find_next(const char *name);
const char *own_path(void);
void note_libraries(void);

// journal.c
extern char journal_variable[], hooks_variable[];  // NAME=value, as the process got them.
struct header *attach(char *const *env);
struct header *journal(void);  // NULL when nothing is being recorded.
long stand_in(void);
struct entry *reserve(size_t text_size);
void commit(struct entry *, enum kind);
bool seen(uint64_t key, bool add);

static inline uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

static inline uint64_t mix_text(uint64_t hash, const char *text) {
  while (*text) hash = mix(hash, *text++);
  return mix(hash, 0);
}

// names.c
enum naming { NAMELESS, NAMED, NO_ROOM };  // The kernel's own files count as nameless.
enum naming resolve(int fd, char *name, size_t room);
enum naming resolve_new(int folder, const char *path, char *name, size_t room);
enum naming resolve_opened(int fd, const char *path, const struct stat *, char *name, size_t room,
                           char opened_as[MAX_PATH / 8]);
bool lose_name(void);
// A signal handler's stack may have no room for the longest name, so a small buffer gets the first try.
#define FOR_EACH_ROOM(room) for (size_t room = MAX_PATH / 8; room <= MAX_PATH || lose_name(); room *= 8)

// probe.c
int64_t time_of_day(void);
void describe(struct entry *, const struct stat *);
struct entry *draft(const char *name, const char *second, const struct stat *, int flags);
const char *scope(void);
void set_scope(const char *text, bool whole_process);
void note_text(enum kind, const char *text, const char *detail);
bool would_create(int folder, const char *path, int flags);
int note_open(int fd, const char *path, int flags, bool created);  // `path` is optional, and from the working folder.
void note_status(enum kind, const struct stat *);
bool is_named_file(int fd, struct stat *);
void note_new_name(int fd);
void note_unless_opened(int fd, const struct stat *);
void note_deleted(int fd, const struct stat *);
void note_descriptor(int fd, enum kind, int flags);
void note_path(int folder, const char *path, enum kind, int flags);
void note_planned_open(int folder, const char *path, int flags);

// changes.c
// A rename, link, removal or change of metadata. Its entry is placed before the call, so that it precedes the
// entries of whoever sees the result.
struct change {
  struct entry *entry;
  int fd;  // The subject's, to describe it afterwards. -1 for none.
  bool owns_fd;
};
struct change begin_change(enum kind, int folder, const char *path, bool follow, int to_folder, const char *to);
long end_change(struct change, enum kind, int flags, long result);

// held.c
void wait_for_recorder(ino_t);
void clear_the_way(int folder, const char *path, int flags);
bool recorder_was_in_the_way(int folder, const char *path, int flags, int tries);

// closes.c
void set_sole_writer(int fd, const struct stat *);  // NULL if it is none.
void note_reader(int fd);
void count_child(void);

// sockets.c
void note_socket_close(int fd);
int note_socket_copy(int copy);

// exec.c
void inspect_own_program(void);
long traced_execveat(int folder, const char *path, char *const *argv, char *const *env, int flags);
long wrap_syscall(long, long, long, long, long, long, long) __asm__("syscall");
