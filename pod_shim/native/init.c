// The small init that stays behind: it tends the recorder, passes signals on, and ends as the workload did.
#include "boot.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

// How long a recorder may show no sign of life, and how long where lateness could get the container killed.
static const int64_t SILENCE = 10 * SECOND, SILENCE_IN_HASTE = 1500 * MILLISECOND;
static const int64_t FAR_OFF = 3000;  // Seconds: a hundred times the longest wait.

struct action {
  void *handler;
  unsigned long rest[3];
};

static struct {
  const struct launch *launch;
  long self, workload;
  int status;
  int64_t ended, terminated, heard, heartbeat;
} init;

static int exit_code(int status) { return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status); }

static void reap(void) {
  int status;
  for (long pid; (pid = SYS(wait4, -1, &status, WNOHANG | WUNTRACED)) > 0;) {
    if (WIFSTOPPED(status)) {  // A terminal cannot stop PID 1.
      if (init.self == 1 && pid == init.workload && WSTOPSIG(status) == SIGTSTP) SYS(kill, -pid, SIGCONT);
    } else if (pid == recorder_pid) {
      recorder_ended(init.launch);
    } else if (pid == init.workload) {
      init.workload = 0;
      init.status = status;
      init.ended = init.heard = now(CLOCK_MONOTONIC);
      if (init.launch->root == init.self) kill_leftovers(recorder_pid);
      SET_HEADER_FIELD(init.launch, exit_code, exit_code(status) + 1);
      if (recorder_pid) SYS(kill, recorder_pid, SIGUSR1);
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
    SET_HEADER_FIELD(init.launch, terminated, init.terminated);
    if (recorder_pid) SYS(kill, recorder_pid, SIGUSR1);
  }
  if (!init.workload) return;
  // dumb-init gives its child a session, and signals the whole group.
  bool to_group = leads_session && init.launch->root != init.self && signal->si_pid == SYS(getppid);
  borrow_identity();
  if (init.self != 1 || pid_1_would_get(init.workload, signal->si_signo))
    SYS(kill, to_group ? -init.workload : init.workload, signal->si_signo);
  return_identity();
}

static int64_t setting(const char *key) {
  const char *found = find(init.launch->config, key);
  return found ? number(found + length(key), 10) : 0;
}

// Under a small CPU limit, starting Python alone takes seconds. A deadline that is far off can spare them.
static bool is_deadline_near(void) {
  int64_t deadline = setting("\"deadline\":");
  return deadline && setting("\"submitted\":") - now(CLOCK_REALTIME) / SECOND < FAR_OFF - deadline;
}

// The recorder plans its own end, in pod_shim/recorder/ending.py. This only keeps it to that plan.
static bool is_recorder_late(void) {
  const struct launch *launch = init.launch;
  int64_t time = now(CLOCK_MONOTONIC), heartbeat = HEADER_FIELD(launch, heartbeat);
  int64_t leave_by = HEADER_FIELD(launch, leave_by);
  if (heartbeat != init.heartbeat) {
    init.heartbeat = heartbeat;
    init.heard = time;
  }
  bool is_in_haste = init.terminated || find(launch->config, "\"hold\":") || is_deadline_near();
  bool is_starting = recorder_pid && HEADER_FIELD(launch, recorder) == RECORDER_ABSENT;  // Slow on a busy node.
  int64_t patience = is_in_haste ? SILENCE_IN_HASTE : is_starting ? 3 * SILENCE : SILENCE;
  return time - init.heard > patience || (leave_by && time > leave_by);
}

// A recorder with a thread stuck in a hung file system can be done and still not exit.
static bool waits_for_recorder(void) {
  if (HEADER_FIELD(init.launch, recorder) != RECORDER_DONE && !is_recorder_late()) return true;
  stop_waiting_for_recorder(init.launch);
  return false;
}

// Each child of a static shell has a journal, and so has each restart. The header stays, on a page of any size.
static void free_journal(void) {
  if (HEADER_FIELD(init.launch, recorder) != RECORDER_DONE) return;  // The next attempt delivers it.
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
static void take_own_name(struct launch *launch) {
  char *start = (char *)stat_field(init.self, ARGUMENTS_START), *end = (char *)stat_field(init.self, ARGUMENTS_END);
  SYS(prctl, PR_SET_NAME, INIT_NAME);
  launch->command = SYS(memfd_create, "command", 0);
  if (!start || SYS(write, launch->command, start, end - start) <= 0) return;
  for (const char *name = INIT_NAME; start < end - 1;) *start++ = *name ? *name++ : 0;
}

static void take_terminal(void) {
  int group = SYS(getpid);
  for (int fd = 0; fd < 3; fd++) SYS(ioctl, fd, TIOCSPGRP, &group);
}

// Or a signal to that group would arrive twice. A process that leads a group can leave it only for another's.
static void leave_workloads_group(void) {
  if (SYS(getpgid, 0) != init.self || init.self == 1) {
    SYS(setpgid, 0, 0);  // A PID 1 in its child's group never exits.
    return;
  }
  long founder = SYS(clone, SIGCHLD);
  if (!founder) SYS(exit_group, 0);
  if (founder > 0 && !SYS(setpgid, founder, founder)) SYS(setpgid, 0, founder);
}

void become_init(struct launch *launch) {
  unsigned long all = ~0UL, inherited_mask;
  struct action inherited_action;
  SYS(rt_sigprocmask, SIG_SETMASK, &all, &inherited_mask, 8);
  SYS(rt_sigaction, SIGCHLD, &(struct action){SIG_DFL}, &inherited_action, 8);
  init.launch = launch;
  init.self = SYS(getpid);
  bool leads_session = SYS(getsid, 0) == init.self;
  choose_python(launch);
  init.workload = SYS(clone, SIGCHLD);
  if (init.workload < 0) stop_recording(launch, NOTICE("RecorderFailed"));
  if (init.workload == 0) {
    if (leads_session && !SYS(setpgid, 0, 0)) take_terminal();
    if (init.self == 1) SET_HEADER_FIELD(launch, stand_in, SYS(getpid));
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
  take_own_name(launch);
  leave_workloads_group();
  for (;;) {
    int64_t pause = tend_recorder(launch, init.workload);
    if (!init.workload && !waits_for_recorder()) break;
    if (!init.workload) pause = 20 * MILLISECOND;
    siginfo_t signal;
    struct timespec timeout = {pause / SECOND, pause % SECOND};
    long number = SYS(rt_sigtimedwait, &all, &signal, pause ? &timeout : NULL, 8);
    if (number > 0 && number != SIGCHLD) pass_on(&signal, leads_session);
    reap();
  }
  free_journal();
  end_as_workload();
}
