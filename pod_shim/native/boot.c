// Loaded through LD_AUDIT, before any of the program's own libraries. It executes the program again without LD_AUDIT:
// traced, under an init, if it is the container's workload, and otherwise just as it was.
#include "boot.h"

#include <elf.h>
#include <sys/resource.h>

#include "environment.h"

#ifdef __x86_64__
#define MACHINE "x86_64"
#else
#define MACHINE "aarch64"
#endif
#define BOOT SHIM_DIR "/boot-" MACHINE ".so"
#define PROBE SHIM_DIR "/probe-" MACHINE ".so"

enum { MIN_MEMORY = 32 << 20 };  // Below this limit, the recorder would not fit even alone.

static unsigned long auxiliary(char **env, unsigned long key) {
  for (unsigned long *pair = (unsigned long *)(env + count_strings(env) + 1); *pair; pair += 2)
    if (*pair == key) return pair[1];
  return 0;
}

// These keep their place, and LD_AUDIT, so that their children boot instead.
static const char *const INITS[] = {"tini", "dumb-init", "catatonit", "docker-init", "init", "systemd", "s6-svscan", 0};

// While the loader sees LD_AUDIT, a library with much static TLS, such as a preloaded jemalloc, fails to load. So an
// init starts again with the variable misspelt and with boot preloaded, which then spells it right.
#define HIDDEN_AUDIT "LX_AUDIT="

static void respell(char **env, const char *name, char second_letter) {
  for (; *env; env++)
    if (after(*env, name)) (*env)[1] = second_letter;
}

// For a #! script the kernel has put the interpreter in front of the script's name.
static long interpreter_arguments(char **argv, const char *program) {
  char start[3];
  read_file(program, start, sizeof start);
  for (long index = 1; equal(start, "#!") && argv[index]; index++)
    if (equal(argv[index], program)) return index;
  return 0;
}

// When it is itself the program, the loader has removed its own options from argv.
static char **loader_arguments(void) {
  static char line[1 << 21], *argv[1 << 16];
  long size = read_file("/proc/self/cmdline", line, sizeof line), count = 0;
  for (char *at = line; at < line + size && count + 1 < (long)COUNT(argv); at += length(at) + 1) argv[count++] = at;
  return argv;
}

static bool is_loader(void) {
  char program[MAX_PATH];
  long size = SYS(readlinkat, AT_FDCWD, "/proc/self/exe", program, sizeof program - 1);
  program[size < 0 ? 0 : size] = 0;
  return find(program, "/ld-linux") || (find(program, "/ld-2.") && find(program, ".so"));
}

static long create_journal(char *assignment) {
  struct rlimit limit = {0};
  SYS(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
  if (limit.rlim_cur < (rlim_t)CHUNKS * CHUNK) return -1;
  char *path = append(assignment, JOURNAL_VARIABLE);
  append_number(append(append_container_name(append(path, STATE_DIR "/")), ".journal."), now(CLOCK_REALTIME));
  long fd = SYS(openat, AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (fd < 0) return fd;
  SYS(fchmod, fd, 0666);  // The workload may change its user.
  long error = SYS(ftruncate, fd, (long)CHUNKS * CHUNK) ?: SYS(fallocate, fd, 0, 0, CHUNK);
  if (!error || error == -EOPNOTSUPP) return fd;
  SYS(ftruncate, fd, 0);  // The name stays, to count the attempt.
  SYS(close, fd);
  return -1;
}

// Below a launcher, our own standard error may be a pipe that carries the workload's data.
static long open_log(long root) {
  char path[48];
  append(append_number(append(path, "/proc/"), root), "/fd/2");
  long fd = root == SYS(getpid) ? -1 : SYS(openat, AT_FDCWD, path, O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC);
  return fd >= 0 ? fd : SYS(fcntl, 2, F_DUPFD_CLOEXEC, 3);
}

// Where the end of the log becomes the container's error message, a notice would take that message's place.
void print_notice(const struct launch *launch, const char *notice) {
  if (!find(launch->config, "\"message_file\"")) SYS(write, launch->log, notice, length(notice));
}

// NULL once all is ready for tracing.
static const char *prepare(struct launch *launch, const char *config) {
  char text[MAX_PATH];
  if (!find(config, "\"public_key\"") && !read_file(SHIM_DIR "/public-key", text, sizeof text)) return NOTICE("NoKey");
  if (SYS(faccessat, AT_FDCWD, PROBE, R_OK) || SYS(faccessat, AT_FDCWD, SHIM_DIR "/pod_shim.flat.py", R_OK))
    return NOTICE("NoShim");
  int64_t memory = container_memory().limit;
  if (memory && memory < MIN_MEMORY) return NOTICE("NoMemory");
  return (launch->journal = create_journal(launch->journal_variable)) < 0 ? NOTICE("NoJournal") : NULL;
}

__attribute__((constructor)) static void boot(int argc, char **argv, char **inherited) {
  if (variable(inherited, HIDDEN_AUDIT)) {
    respell(inherited, HIDDEN_AUDIT, 'D');
    withdraw(BOOT, NULL, inherited);
    return;
  }
  const char *program = (const char *)auxiliary(inherited, AT_EXECFN), *config = variable(inherited, CONFIG_VARIABLE);
  if (is_loader()) {
    program = "/proc/self/exe";
    argv = loader_arguments();
  }
  static struct launch launch;
  launch.skipped_arguments = interpreter_arguments(argv, program);
  if (SYS(getpid) == 1 && is_named(program, INITS)) {
    struct injection only_boot = {BOOT, "", "", ""};
    respell(inherited, "LD_AUDIT=", 'X');
    SYS(execve, program, argv + launch.skipped_arguments, INJECTED(&only_boot, inherited));
    respell(inherited, HIDDEN_AUDIT, 'D');
    return;
  }

  char *untraced[count_strings(inherited) + 1], **env = untraced;
  bool leaves_proxy = false;
  for (char **entry = inherited; *entry; entry++)
    if (hides_own_endpoint(*entry, inherited)) leaves_proxy = true;
    else if (!after(*entry, "LD_AUDIT=")) *env++ = *entry;
  *env = NULL;
  launch.env = env = untraced;

  if (config && !variable(env, JOURNAL_VARIABLE) && (launch.root = container_root())) {
    launch.config = config;
    launch.log = open_log(launch.root);
    const char *own = "kubectl-lineage: this container sets its own S3 endpoint, which wins: the proxy is not used\n";
    if (leaves_proxy) SYS(write, launch.log, own, length(own));
    const char *notice = prepare(&launch, config);
    if (notice) {
      print_notice(&launch, notice);
    } else {
      become_init(&launch);
      const char *hooks = find(config, "\"hooks\":false") ? "" : HOOKS_VARIABLE SHIM_DIR;
      struct injection ours = {PROBE, launch.journal_variable, hooks, ""};
      env = INJECTED(&ours, untraced);
    }
  }
  SYS(execve, program, argv + launch.skipped_arguments, env);
  SYS(execve, "/proc/self/exe", argv, env);  // It was started through a descriptor that is now closed.
}

EXPORT unsigned la_version(unsigned version) { return version; }
