// Every libc route to open, create, truncate, map, rename, link and remove a file.
#include "probe.h"

#include <linux/io_uring.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/mman.h>

typedef const char *text;

#define OPEN(folder, path, flags, call)                                                       \
  ({                                                                                          \
    bool created = would_create(folder, path, flags);                                         \
    int fd, tries = 0;                                                                        \
    do fd = call;                                                                             \
    while (fd < 0 && recorder_was_in_the_way(folder, path, flags, ++tries));                  \
    note_open(fd, (int)(folder) == AT_FDCWD ? path : NULL, flags, created);                   \
  })
#define CHANGE(kind, flags, call, ...)                      \
  ({                                                        \
    struct change change = begin_change(kind, __VA_ARGS__); \
    end_change(change, kind, flags, call);                  \
  })
#define WITH_64(define, name) define(name) define(name##64)

#define WRAP_OPEN(name)                                                \
  WRAP(int, name, (text path, int flags, int mode)) {                  \
    return OPEN(AT_FDCWD, path, flags, NEXT(name)(path, flags, mode)); \
  }
WITH_64(WRAP_OPEN, open)
WITH_64(WRAP_OPEN, __open)
WRAP_OPEN(__open_2)
WRAP_OPEN(__open64_2)

#define WRAP_OPENAT(name)                                                    \
  WRAP(int, name, (int folder, text path, int flags, int mode)) {            \
    return OPEN(folder, path, flags, NEXT(name)(folder, path, flags, mode)); \
  }
WITH_64(WRAP_OPENAT, openat)
WRAP_OPENAT(__openat_2)
WRAP_OPENAT(__openat64_2)

#define WRAP_CREAT(name)                                                               \
  WRAP(int, name, (text path, int mode)) {                                             \
    return OPEN(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, NEXT(name)(path, mode)); \
  }
WITH_64(WRAP_CREAT, creat)

// These take up to three arguments, and always return a new file.
#define WRAP_TEMPORARY(name)                                                     \
  WRAP(int, name, (text path, int one, int two)) {                               \
    return note_open(NEXT(name)(path, one, two), path, O_WRONLY | O_EXCL, true); \
  }
WITH_64(WRAP_TEMPORARY, mkstemp)
WITH_64(WRAP_TEMPORARY, mkostemp)
WITH_64(WRAP_TEMPORARY, mkstemps)
WITH_64(WRAP_TEMPORARY, mkostemps)

static int stream_flags(text mode) {
  int flags = 0;
  if (*mode == 'w') flags = O_CREAT | O_TRUNC;
  if (*mode == 'a') flags = O_CREAT | O_APPEND;
  if (find(mode, "+")) return flags | O_RDWR | O_CLOEXEC;
  return flags | (flags ? O_WRONLY : O_RDONLY) | O_CLOEXEC;
}

static FILE *note_stream(FILE *stream, text path, int flags, bool created) {
  if (stream && journal()) note_open(stream->_fileno, path, flags, created);
  return stream;
}

#define WRAP_FOPEN(name)                                                        \
  WRAP(FILE *, name, (text path, text mode)) {                                  \
    int flags = stream_flags(mode), tries = 0;                                  \
    bool created = would_create(AT_FDCWD, path, flags);                         \
    FILE *stream;                                                               \
    do stream = NEXT(name)(path, mode);                                         \
    while (!stream && recorder_was_in_the_way(AT_FDCWD, path, flags, ++tries)); \
    return note_stream(stream, path, flags, created);                           \
  }
WITH_64(WRAP_FOPEN, fopen)
WRAP_FOPEN(_IO_fopen)

#define WRAP_FREOPEN(name)                                                  \
  WRAP(FILE *, name, (text path, text mode, FILE *reused)) {                \
    int flags = stream_flags(mode);                                         \
    bool created = would_create(AT_FDCWD, path, flags);                     \
    clear_the_way(AT_FDCWD, path, flags);                                   \
    return note_stream(NEXT(name)(path, mode, reused), path, flags, created); \
  }
WITH_64(WRAP_FREOPEN, freopen)

// A write through a mapping need not move the modification time, and any mapping can outlive its descriptor.
#define WRAP_MMAP(name)                                                                                       \
  WRAP(void *, name, (void *at, size_t size, int protection, int flags, int fd, off_t offset)) {              \
    if (!(flags & MAP_ANONYMOUS)) note_descriptor(fd, flags & MAP_SHARED && protection & PROT_WRITE ? MAP : VIEW, 0); \
    __attribute__((musttail)) return NEXT(name)(at, size, protection, flags, fd, offset);                     \
  }
WITH_64(WRAP_MMAP, mmap)

static long emptied(int fd, off_t size, long result) {
  if (!result && !size) note_descriptor(fd, WRITE, EMPTIED);
  return result;
}

#define WRAP_FTRUNCATE(name) \
  WRAP(int, name, (int fd, off_t size)) { return emptied(fd, size, NEXT(name)(fd, size)); }
WITH_64(WRAP_FTRUNCATE, ftruncate)

#define WRAP_TRUNCATE(name)                                                            \
  WRAP(int, name, (text path, off_t size)) {                                           \
    clear_the_way(AT_FDCWD, path, O_TRUNC);                                            \
    note_path(AT_FDCWD, path, WRITE, size ? 0 : PLANNED);                              \
    return NEXT(name)(path, size);                                                     \
  }
WITH_64(WRAP_TRUNCATE, truncate)

#define RENAMING(folder, path, to_folder, to, flags, call) \
  CHANGE(RENAME, (flags) & RENAME_EXCHANGE ? EXCHANGE : 0, call, folder, path, false, to_folder, to)
#define LINKING(folder, path, to_folder, to, flags, call)                                  \
  CHANGE(LINK, 0, call, folder, (flags) & AT_EMPTY_PATH && path && !*(path) ? NULL : path, \
         (flags) & AT_SYMLINK_FOLLOW, to_folder, to)
#define REMOVING(folder, path, call) CHANGE(REMOVE, 0, call, folder, path, false, 0, NULL)

WRAP(int, rename, (text path, text to)) { return RENAMING(AT_FDCWD, path, AT_FDCWD, to, 0, NEXT(rename)(path, to)); }

WRAP(int, renameat, (int folder, text path, int to_folder, text to)) {
  return RENAMING(folder, path, to_folder, to, 0, NEXT(renameat)(folder, path, to_folder, to));
}

WRAP(int, renameat2, (int folder, text path, int to_folder, text to, unsigned flags)) {
  if (!NEXT(renameat2)) return wrap_syscall(SYS_renameat2, folder, (long)path, to_folder, (long)to, flags, 0);
  return RENAMING(folder, path, to_folder, to, flags, NEXT(renameat2)(folder, path, to_folder, to, flags));
}

WRAP(int, link, (text path, text to)) { return LINKING(AT_FDCWD, path, AT_FDCWD, to, 0, NEXT(link)(path, to)); }

WRAP(int, linkat, (int folder, text path, int to_folder, text to, int flags)) {
  return LINKING(folder, path, to_folder, to, flags, NEXT(linkat)(folder, path, to_folder, to, flags));
}

static int count_link(int result) {
  struct header *header = journal();
  if (header) header->links++;
  return result;
}

WRAP(int, symlink, (text target, text path)) { return count_link(NEXT(symlink)(target, path)); }

WRAP(int, symlinkat, (text target, int folder, text path)) {
  return count_link(NEXT(symlinkat)(target, folder, path));
}

WRAP(int, unlink, (text path)) { return REMOVING(AT_FDCWD, path, NEXT(unlink)(path)); }
WRAP(int, remove, (text path)) { return REMOVING(AT_FDCWD, path, NEXT(remove)(path)); }

WRAP(int, unlinkat, (int folder, text path, int flags)) {
  return REMOVING(folder, path, NEXT(unlinkat)(folder, path, flags));
}

// These move a file's change time but leave its content, so its hash still holds.
#define WRAP_TOUCH(name, folder, path)                                                    \
  WRAP(int, name, (long a, long b, long c, long d, long e)) {                             \
    return CHANGE(TOUCH, 0, NEXT(name)(a, b, c, d, e), folder, (text)path, true, 0, NULL); \
  }
WRAP_TOUCH(chmod, AT_FDCWD, a)
WRAP_TOUCH(chown, AT_FDCWD, a)
WRAP_TOUCH(lchown, AT_FDCWD, a)
WRAP_TOUCH(utime, AT_FDCWD, a)
WRAP_TOUCH(utimes, AT_FDCWD, a)
WRAP_TOUCH(setxattr, AT_FDCWD, a)
WRAP_TOUCH(lsetxattr, AT_FDCWD, a)
WRAP_TOUCH(removexattr, AT_FDCWD, a)
WRAP_TOUCH(lremovexattr, AT_FDCWD, a)
WRAP_TOUCH(lchmod, AT_FDCWD, a)
WRAP_TOUCH(lutimes, AT_FDCWD, a)
WRAP_TOUCH(futimesat, a, b)
WRAP_TOUCH(fchmodat, a, b)
WRAP_TOUCH(fchownat, a, b)
WRAP_TOUCH(utimensat, a, b)
WRAP_TOUCH(fchmod, a, NULL)
WRAP_TOUCH(fchown, a, NULL)
WRAP_TOUCH(futimens, a, NULL)
WRAP_TOUCH(futimes, a, NULL)
WRAP_TOUCH(fsetxattr, a, NULL)
WRAP_TOUCH(fremovexattr, a, NULL)

// The loader searches on behalf of the caller, whom it knows by the return address.
WRAP(void *, dlopen, (text path, int flags)) {
  if (path && find(path, "/")) note_path(AT_FDCWD, path, READ, 0);
  typeof(&wrap_dlopen) next = NEXT(dlopen);
  if (!next) return NULL;
  __attribute__((musttail)) return next(path, flags);
}

// The Python hooks speak through this, since they may not import ctypes. See pod_shim/hooks/__init__.py.
WRAP(int, access, (text path, int mode)) {
  text message = path ? after(path, "\1lineage") : NULL;
  if (!message) return NEXT(access)(path, mode);
  if (*message == 'n') note_text(NOTE, message + 1, "");
  if (*message == 't' || *message == 'p') set_scope(message + 1, *message == 'p');
  return 0;
}

EXPORT long wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
#define CALL NEXT(syscall)(number, a, b, c, d, e, f)
  switch (number) {
#ifdef SYS_open
    case SYS_open: return OPEN(AT_FDCWD, (text)a, b, CALL);
    case SYS_creat: return note_open(CALL, NULL, O_WRONLY, true);
    case SYS_rename: return RENAMING(AT_FDCWD, (text)a, AT_FDCWD, (text)b, 0, CALL);
    case SYS_link: return LINKING(AT_FDCWD, (text)a, AT_FDCWD, (text)b, 0, CALL);
    case SYS_unlink: return REMOVING(AT_FDCWD, (text)a, CALL);
#endif
    case SYS_openat: return OPEN(a, (text)b, c, CALL);
    case SYS_openat2: return c ? OPEN(a, (text)b, ((struct open_how *)c)->flags, CALL) : CALL;
    case SYS_renameat: return RENAMING(a, (text)b, c, (text)d, 0, CALL);
    case SYS_renameat2: return RENAMING(a, (text)b, c, (text)d, e, CALL);
    case SYS_linkat: return LINKING(a, (text)b, c, (text)d, e, CALL);
    case SYS_unlinkat: return REMOVING(a, (text)b, CALL);
    case SYS_close: note_socket_close(a); break;  // As libuv closes.
    case SYS_ftruncate: return emptied(a, b, CALL);
    case SYS_truncate: note_path(AT_FDCWD, (text)a, WRITE, b ? 0 : PLANNED); break;
    case SYS_execve: return traced_execveat(AT_FDCWD, (text)a, (char **)b, (char **)c, 0);
    case SYS_execveat: return traced_execveat(a, (text)b, (char **)c, (char **)d, e);
    case SYS_io_uring_setup: {  // libuv opens files through a ring that a kernel thread polls.
      long ring = CALL;
      if (ring >= 0 && ((struct io_uring_params *)b)->flags & IORING_SETUP_SQPOLL) note_text(UNTRACED, "", "io_uring");
      return ring;
    }
  }
  __attribute__((musttail)) return CALL;  // A vfork or clone must not return through a frame of ours.
}
