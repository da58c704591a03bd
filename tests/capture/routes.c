// Takes every libc route to a file. Each reads or writes a file named for it; all else must leave no trace.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

int __open_2(const char *, int), __open64_2(const char *, int), __open(const char *, int, ...);
int __openat_2(int, const char *, int), __openat64_2(int, const char *, int);
enum { NEW = O_WRONLY | O_CREAT | O_TRUNC };
static char *nothing[] = {NULL};

static void fill(int fd) { assert(fd >= 0 && dprintf(fd, "%d %d", getpid(), rand()) > 0 && !close(fd)); }
static void use(int fd) { assert(fd >= 0 && !close(fd)); }
static void use_stream(FILE *stream) { assert(stream && !fclose(stream)); }
static char *draft(void) { return fill(creat("draft", 0644)), "draft"; }
static void finish(int pid) {
  int status;
  assert(waitpid(pid, &status, 0) == pid && !status);
}

// The child has an empty environment, unless the route takes one.
#define CHILD(fork, route, call)                                          \
  do {                                                                    \
    char *argv[] = {"cp", "in/" route, "out/" route, NULL};               \
    int pid = fork();                                                     \
    if (!pid) _exit(call);                                                \
    finish(pid);                                                          \
  } while (0)
#define TEMPORARY(route, ...)                                \
  do {                                                       \
    char name[] = "tmpXXXXXX";                               \
    fill(route(name __VA_OPT__(, ) __VA_ARGS__));            \
    assert(!rename(name, "out/" #route));                    \
  } while (0)

static void *open_fifo(void *name) { return open(name, O_RDONLY), NULL; }

static void opens(int in, int out) {
  use(open("in/open", O_RDONLY));
  use(open64("in/open64", O_RDONLY));
  use(__open("in/__open", O_RDONLY));
  use(__open_2("in/__open_2", O_RDONLY));
  use(__open64_2("in/__open64_2", O_RDONLY));
  use(openat(in, "openat", O_RDONLY));
  use(openat64(in, "openat64", O_RDONLY));
  use(__openat_2(in, "__openat_2", O_RDONLY));
  use(__openat64_2(in, "__openat64_2", O_RDONLY));
  use(syscall(SYS_openat, in, "SYS_openat", O_RDONLY));
  use(syscall(SYS_openat2, in, "SYS_openat2", &(struct open_how){O_RDONLY}, sizeof(struct open_how)));
  use_stream(fopen("in/fopen", "r"));
  use_stream(fopen64("in/fopen64", "rbe"));
  use_stream(freopen("in/freopen", "r", fopen("/dev/null", "r")));
  use_stream(freopen64("in/freopen64", "r", fopen("/dev/null", "r")));
  fill(creat("out/creat", 0644));
  fill(creat64("out/creat64", 0644));
  fill(openat(out, "created_read_write", O_RDWR | O_CREAT, 0644));
  use(open("out/created_read_only", O_RDONLY | O_CREAT, 0644));
  use_stream(fopen("out/appended_new", "a"));
  TEMPORARY(mkstemp);
  TEMPORARY(mkstemp64);
  TEMPORARY(mkostemp, O_CLOEXEC);
  TEMPORARY(mkostemp64, O_CLOEXEC);
  TEMPORARY(mkstemps, 0);
  TEMPORARY(mkstemps64, 0);
  TEMPORARY(mkostemps, 0, 0);
  TEMPORARY(mkostemps64, 0, 0);
}

static void existing_files(void) {
  assert(!truncate("stale/truncate", 0) && !truncate("both/truncate", 2));
  int fd = open("stale/ftruncate", O_WRONLY);
  assert(!ftruncate(fd, 0));
  fill(fd);
  fill(open("both/appended", O_WRONLY | O_APPEND));
  fd = open("both/mapped", O_RDWR);
  char *mapping = mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  close(fd);
  mapping[0] = '!';
  use(open("unused/write_only", O_WRONLY));
  use(open("unused/path_only", O_PATH));
  fd = open("unused/touched", O_WRONLY | O_CREAT, 0644);
  assert(!futimens(fd, NULL) && !close(fd));
  use(open("in/chmod", O_RDONLY));
  assert(!chmod("in/chmod", 0600));
}

static void names(int out) {
  assert(!renameat(AT_FDCWD, draft(), out, "renameat"));
  assert(!renameat2(AT_FDCWD, draft(), out, "renameat2", RENAME_NOREPLACE));
  assert(!syscall(SYS_renameat2, AT_FDCWD, draft(), out, "SYS_renameat2", 0));
  assert(!link(draft(), "out/link") && !unlink("draft"));
  assert(!linkat(AT_FDCWD, draft(), out, "linkat", 0) && !unlinkat(AT_FDCWD, "draft", 0));
  assert(!syscall(SYS_linkat, AT_FDCWD, draft(), out, "SYS_linkat", 0) && !remove("draft"));
  assert(!syscall(SYS_unlinkat, AT_FDCWD, draft(), 0));
  fill(creat("out/exchanged_1", 0644));
  fill(creat("out/exchanged_2", 0644));
  assert(!renameat2(out, "exchanged_1", out, "exchanged_2", RENAME_EXCHANGE));
  assert(renameat2(AT_FDCWD, draft(), out, "link", RENAME_NOREPLACE) && errno == EEXIST && !unlink("draft"));
  char unnamed[32];
  FILE *stream = tmpfile();
  use_stream(stream);
  int fd = openat(out, ".", O_TMPFILE | O_WRONLY, 0644);
  sprintf(unnamed, "/proc/self/fd/%d", fd);
  assert(!linkat(AT_FDCWD, unnamed, out, "O_TMPFILE", AT_SYMLINK_FOLLOW));
  fill(fd);
}

static void children(void) {
  clearenv();
  CHILD(fork, "execve", execve("/bin/cp", argv, nothing));
  CHILD(vfork, "vfork", execve("/bin/cp", argv, NULL));
  CHILD(fork, "execv", execv("/bin/cp", argv));
  CHILD(fork, "execvp", execvp("cp", argv));
  CHILD(fork, "execvpe", execvpe("cp", argv, nothing));
  CHILD(fork, "execl", execl("/bin/cp", argv[0], argv[1], argv[2], NULL));
  CHILD(fork, "execlp", execlp("cp", argv[0], argv[1], argv[2], NULL));
  CHILD(fork, "execle", execle("/bin/cp", argv[0], argv[1], argv[2], NULL, nothing));
  CHILD(fork, "fexecve", fexecve(open("/bin/cp", O_RDONLY), argv, nothing));
  CHILD(fork, "execveat", execveat(open("/bin", O_PATH), "cp", argv, nothing, 0));
  CHILD(fork, "SYS_execve", syscall(SYS_execve, "/bin/cp", argv, nothing));
  CHILD(fork, "daemon", (setsid(), closefrom(0), use(open(argv[1], O_RDONLY)), fill(creat(argv[2], 0644)), 0));
  assert(system("cp 'in/system' out/system; [ $0 = sh ] && exit 3") == 3 << 8);
  assert(!pclose(popen("cp in/popen out/popen", "r")));
  int pid;
  assert(!posix_spawn(&pid, "/bin/cp", NULL, NULL, (char *[]){"cp", "in/posix_spawn", "out/posix_spawn", NULL}, nothing));
  finish(pid);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, "in");
  posix_spawn_file_actions_addopen(&actions, 0, "file_actions", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, 1, "../out/file_actions", NEW, 0644);
  posix_spawn_file_actions_addopen(&actions, 2, "../stale/file_actions", NEW, 0644);
  assert(!posix_spawnp(&pid, "cat", &actions, NULL, (char *[]){"cat", NULL}, nothing));
  finish(pid);
}

static void nothing_is_disturbed(void) {
  int lowest = dup(0);
  close(lowest);
  errno = EDOM;
  assert(open("in/open", O_RDONLY) == lowest && !close(lowest) && !rename(draft(), "out/errno") && errno == EDOM);
  assert(open("absent", O_RDONLY) == -1 && errno == ENOENT && dup(0) == lowest);
  char *volatile bad = (char *)8;
  assert(open(bad, O_RDWR | O_CREAT, 0) == -1 && errno == EFAULT && rename("in/open", bad) == -1 && errno == EFAULT);
  pthread_t thread;
  assert(!mkfifo("fifo", 0600) && !pthread_create(&thread, NULL, open_fifo, "fifo"));
  assert(!pthread_cancel(thread) && !pthread_join(thread, NULL));
}

int main(void) {
  int in = open("in", O_RDONLY), out = open("out", O_PATH);
  opens(in, out);
  existing_files();
  names(out);
  nothing_is_disturbed();
  children();
}
