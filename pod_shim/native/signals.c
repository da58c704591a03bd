// PID 1 survives `kill 0` and a `pkill` that matches it, and scripts rely on that. The init has taken that place,
// so these spare the workload as the kernel would have.
#include "probe.h"

#include <signal.h>

#include "processes.h"

// In a PID namespace of the workload's own, the same number is another process.
static bool is_below_init(void) {
  char name[32];
  return equal(process_file(1, "/comm", name, sizeof name), INIT_NAME "\n");
}

// A group of 0 stands for everyone but the caller. That leaves out the init, and its other child, the recorder.
static int kill_all_but(long spared, long group, int signal) {
  long self = SYS(getpid);
  FOR_EACH_PROCESS(pid) {
    bool meant = group ? SYS(getpgid, pid) == group : pid != 1 && stat_field(pid, PARENT) != 1;
    if (meant && pid != spared && pid != self) SYS(kill, pid, signal);
  }
  if (self != spared && SYS(getpgid, 0) == group) SYS(kill, self, signal);  // Last, since it may end us.
  return 0;
}

WRAP(int, kill, (int pid, int signal)) {
  long workload = stand_in();
  if (!workload || signal <= 0 || signal >= NSIG) return NEXT(kill)(pid, signal);
  long group = pid == 0 ? SYS(getpgid, 0) : pid < -1 ? -(long)pid : 0;
  bool reaches = pid == workload || pid == -1 || (group && group == SYS(getpgid, workload));
  if (!reaches || !is_below_init() || (pid != -1 && pid_1_would_get(workload, signal))) return NEXT(kill)(pid, signal);
  return pid == workload ? 0 : kill_all_but(workload, group, signal);
}

WRAP(int, killpg, (int group, int signal)) {
  return group < 0 ? NEXT(killpg)(group, signal) : wrap_kill(-group, signal);
}
