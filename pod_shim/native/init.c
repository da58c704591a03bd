// The small init that stays behind: it starts the recorder, passes signals on, and ends as the workload did.
#include "boot.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define START_RECORDER \
  "exec(open('" SHIM_DIR "/pod_shim.flat.py').read());from pod_shim.recorder.pod import main;main()"
#define USUAL_PLACES "/usr/local/bin:/usr/bin:/opt/conda/bin:/opt/venv/bin:/usr/libexec"

static const int64_t MILLISECOND = 1000000;
// How long the recorder may take once the pod is being deleted, and how long it may show no sign of life.
static const int64_t GRACE = 1800 * MILLISECOND, SILENCE = 10000 * MILLISECOND;

enum { RECORDER_NICENESS = 5 };

struct action {
  void *handler;
  unsigned long rest[3];
};

static struct {
  const struct launch *launch;
  long self, workload, recorder;
  long command;  // A file in memory that holds the workload's arguments.
  int python;  // The position of the next interpreter to try.
  int status;
  int64_t ended, terminated, heard;
  uint64_t heartbeat;
} init;

// The next interpreter from `position` on. The first may well be too old.
bool find_python(char *const *env, int *position, char path[MAX_PATH]) {
  static const char *const names[] = {"python3", "python", "python3.12", "python3.11", "python3.9", "python3.8"};
  const char *lists[] = {variable(env, "PATH="), USUAL_PLACES};
  int seen = 0;
  append(path, STAGED_PYTHON);
  if (seen++ >= *position && !SYS(faccessat, AT_FDCWD, path, X_OK)) return *position = seen;
  for (size_t name = 0; name < COUNT(names); name++)
    for (size_t list = 0; list < COUNT(lists); list++)
      for (const char *rest = lists[list]; rest;) {
        rest = next_on_path(rest, names[name], path);
        if (seen++ >= *position && !SYS(faccessat, AT_FDCWD, path, X_OK)) return *position = seen;
      }
  return false;
}

static struct header read_header(void) {
  struct header header;
  header.recorder = header.heartbeat = 0;
  SYS(pread64, init.launch->journal, &header, sizeof header, 0);
  return header;
}

static void write_header(size_t offset, uint64_t value) { SYS(pwrite64, init.launch->journal, &value, 8, offset); }

static void give_up(const char *notice) {
  write_header(offsetof(struct header, recorder), RECORDER_DONE);
  SYS(write, init.launch->log, notice, length(notice));
}

// It inherits every signal blocked, so that only SIGKILL ends it.
static void start_recorder(void) {
  const struct launch *launch = init.launch;
  char python[MAX_PATH], root[24], skipped[24];
  if (!find_python(launch->env, &init.python, python)) return give_up(NOTICE("NoPython"));
  init.recorder = SYS(clone, SIGCHLD);
  if (init.recorder < 0) {
    init.recorder = 0;
    return give_up(NOTICE("RecorderFailed"));
  }
  SYS(setpgid, init.recorder, init.recorder);
  if (init.recorder) {
    // Out of the workload's group, or a signal to that would arrive twice. A PID 1 in its child's group never exits.
    SYS(setpgid, 0, init.self == 1 ? 0 : init.recorder);
    return;
  }
  SYS(setpriority, PRIO_PROCESS, 0, 20 - SYS(getpriority, PRIO_PROCESS, 0) + RECORDER_NICENESS);
  long null = SYS(openat, AT_FDCWD, "/dev/null", O_RDWR | O_CLOEXEC);
  long streams[] = {init.command < 0 ? null : init.command, launch->log, null};
  for (int fd = 0; fd < 3; fd++) streams[fd] = SYS(fcntl, streams[fd], F_DUPFD_CLOEXEC, 3);
  for (int fd = 0; fd < 3; fd++) SYS(dup3, streams[fd], fd, 0);
  char **kept = launch->env;
  for (char **entry = launch->env; *entry; entry++)
    if (!after(*entry, "LD_PRELOAD=")) *kept++ = *entry;
  *kept = NULL;
  append_number(root, launch->root);
  append_number(skipped, launch->skipped_arguments);
  const char *journal = after(launch->journal_variable, JOURNAL_VARIABLE);
  const char *argv[] = {python, "-ISBc", START_RECORDER, journal, root, skipped, NULL};
  SYS(execve, python, argv, launch->env);
  SYS(exit_group, 127);
}

static void recorder_ended(void) {
  init.recorder = 0;
  uint64_t state = read_header().recorder;
  if (state == RECORDER_ABSENT) start_recorder();
  if (state == RECORDER_RUNNING) give_up(NOTICE("RecorderFailed"));
}

static int exit_code(int status) { return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status); }

static void reap(void) {
  int status;
  for (long pid; (pid = SYS(wait4, -1, &status, WNOHANG | WUNTRACED)) > 0;) {
    if (WIFSTOPPED(status)) {  // A terminal cannot stop PID 1.
      if (init.self == 1 && pid == init.workload && WSTOPSIG(status) == SIGTSTP) SYS(kill, -pid, SIGCONT);
    } else if (pid == init.recorder) {
      recorder_ended();
    } else if (pid == init.workload) {
      init.workload = 0;
      init.status = status;
      init.ended = init.heard = now(CLOCK_MONOTONIC);
      if (init.launch->root == init.self) kill_leftovers(init.recorder);
      write_header(offsetof(struct header, exit_code), exit_code(status) + 1);
      if (init.recorder) SYS(kill, init.recorder, SIGUSR1);
    }
  }
}

// Once the workload has changed its user, even root may lack the right to look at it or to signal it.
static void borrow_identity(void) {
  char status[1024];
  process_file(init.workload, "/status", status, sizeof status);
  const char *user = find(status, "\nUid:\t"), *group = find(status, "\nGid:\t");
  if (!user || !group) return;
  SYS(setresgid, -1, number(group + 6, 10), -1);
  SYS(setresuid, -1, number(user + 6, 10), -1);
}

static void return_identity(void) {
  SYS(setresuid, -1, SYS(getuid), -1);
  SYS(setresgid, -1, SYS(getgid), -1);
  SYS(prctl, PR_SET_DUMPABLE, 1);
}

static void pass_on(const siginfo_t *signal, bool leads_session) {
  if (signal->si_pid == init.self) return;  // SIGPIPE, from a notice.
  if (signal->si_signo == SIGTERM && !init.terminated) {
    init.terminated = now(CLOCK_MONOTONIC);
    if (init.recorder) SYS(kill, init.recorder, SIGTERM);
  }
  if (!init.workload) return;
  // dumb-init gives its child a session, and signals the whole group.
  bool to_group = leads_session && init.launch->root != init.self && signal->si_pid == SYS(getppid);
  borrow_identity();
  if (init.self != 1 || pid_1_would_get(init.workload, signal->si_signo))
    SYS(kill, to_group ? -init.workload : init.workload, signal->si_signo);
  return_identity();
}

// A recorder with a thread stuck in a hung file system can be done and still not exit.
static bool waits_for_recorder(void) {
  if (!init.recorder) return false;
  struct header header = read_header();
  int64_t time = now(CLOCK_MONOTONIC), grace_from = init.terminated > init.ended ? init.terminated : init.ended;
  if (header.heartbeat != init.heartbeat) init.heartbeat = header.heartbeat, init.heard = time;
  bool starting = header.recorder == RECORDER_ABSENT;  // On a busy node, that alone can take long.
  bool overdue = time - init.heard > (starting ? 3 : 1) * SILENCE || (init.terminated && time - grace_from > GRACE);
  if (header.recorder != RECORDER_DONE && !overdue) return true;
  SYS(kill, init.recorder, SIGKILL);
  if (starting) SYS(write, init.launch->log, NOTICE("RecorderFailed"), length(NOTICE("RecorderFailed")));
  return false;
}

// Each child of a static shell has a journal, and so has each restart. The header stays, on a page of any size.
static void free_journal(void) {
  if (read_header().recorder != RECORDER_DONE) return;  // The next attempt delivers it.
  SYS(fallocate, init.launch->journal, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 1 << 16, (long)CHUNKS * CHUNK);
}

static _Noreturn void end_as_workload(void) {
  if (WIFSIGNALED(init.status) && init.self != 1) {
    unsigned long fatal = 1UL << (WTERMSIG(init.status) - 1);
    SYS(prctl, PR_SET_DUMPABLE, 0);
    SYS(rt_sigaction, WTERMSIG(init.status), &(struct action){SIG_DFL}, NULL, 8);
    SYS(rt_sigprocmask, SIG_UNBLOCK, &fatal, NULL, 8);
    SYS(kill, init.self, WTERMSIG(init.status));
  }
  for (;;) SYS(exit_group, exit_code(init.status));
}

// Another end of a pipe must not stay open because of us. PID 1 keeps the streams that /proc/1/fd is known for.
static void close_inherited(const struct launch *launch) {
  for (int fd = launch->root == init.self ? 3 : 0; fd < 256; fd++)
    if (fd != launch->log && fd != launch->journal) SYS(close, fd);
}

// `pkill -f` must not find the workload twice.
static void take_own_name(void) {
  char *start = (char *)stat_field(init.self, ARGUMENTS_START), *end = (char *)stat_field(init.self, ARGUMENTS_END);
  SYS(prctl, PR_SET_NAME, INIT_NAME);
  init.command = SYS(memfd_create, "command", 0);
  if (!start || SYS(write, init.command, start, end - start) <= 0) return;
  for (const char *name = INIT_NAME; start < end - 1;) *start++ = *name ? *name++ : 0;
}

static void take_terminal(void) {
  int group = SYS(getpid);
  for (int fd = 0; fd < 3; fd++) SYS(ioctl, fd, TIOCSPGRP, &group);
}

void become_init(const struct launch *launch) {
  unsigned long all = ~0UL, inherited_mask;
  struct action inherited_action;
  SYS(rt_sigprocmask, SIG_SETMASK, &all, &inherited_mask, 8);
  SYS(rt_sigaction, SIGCHLD, &(struct action){SIG_DFL}, &inherited_action, 8);
  init.launch = launch;
  init.self = SYS(getpid);
  bool leads_session = SYS(getsid, 0) == init.self;
  init.workload = SYS(clone, SIGCHLD);
  if (init.workload < 0) give_up(NOTICE("RecorderFailed"));
  if (init.workload == 0) {
    if (leads_session && !SYS(setpgid, 0, 0)) take_terminal();
    if (init.self == 1) write_header(offsetof(struct header, stand_in), SYS(getpid));
    // As PID 1 it would have inherited the orphans, and a nested tini checks for that.
    if (init.self == 1) SYS(prctl, PR_SET_CHILD_SUBREAPER, 1);
    else SYS(prctl, PR_SET_PDEATHSIG, SIGKILL);
  }
  if (init.workload <= 0) {
    SYS(rt_sigaction, SIGCHLD, &inherited_action, NULL, 8);
    SYS(rt_sigprocmask, SIG_SETMASK, &inherited_mask, NULL, 8);
    return;
  }
  close_inherited(launch);
  take_own_name();
  start_recorder();
  while (init.workload || waits_for_recorder()) {
    siginfo_t signal;
    struct timespec poll = {.tv_nsec = 20 * MILLISECOND};
    long number = SYS(rt_sigtimedwait, &all, &signal, init.workload ? NULL : &poll, 8);
    if (number > 0 && number != SIGCHLD) pass_on(&signal, leads_session);
    reap();
  }
  free_journal();
  end_as_workload();
}
