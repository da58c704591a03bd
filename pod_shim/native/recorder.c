// Keeps a recorder running beside the workload, whenever there is a Python for it and memory to spare.
//
// Under cgroup v2 the kernel kills a whole container for being over its limit. So the recorder is evicted long before
// that, and a later one reads the journal from its start: when there is room again, or after the workload has ended.
#include "boot.h"

#include <signal.h>
#include <sys/resource.h>

#define START_RECORDER \
  "exec(open('" SHIM_DIR "/pod_shim.flat.py').read());from pod_shim.recorder.pod import main;main()"
#define USUAL_PLACES "/usr/local/bin:/usr/bin:/opt/conda/bin:/opt/venv/bin:/usr/libexec"
#define MIB (1L << 20)

enum { NICENESS = 5 };
static const int64_t RECORDER_SIZE = 24 * MIB;
// What must stay free: enough for the workload to take between two looks, and little once only the recorder is left.
static const int64_t RESERVE = 256 * MIB, LAST_RESERVE = 4 * MIB;
static const int64_t FASTEST_GROWTH = 8;  // Bytes a nanosecond.
// The journal of a workload that has run no Python by this size is given up, so that it does not fill the disk.
static const int64_t LONGEST_UNREAD = 16 * MIB;
// Starting Python takes a tenth of a second of CPU. Under a quota, that waits a while for a lull.
static const int64_t LULL = SECOND / 4, LONGEST_WAIT = 20 * SECOND;

long recorder_pid;
static char python[MAX_PATH];  // Empty while none is known.
static int pythons_tried;
static bool is_evicted;
static int64_t next_start;

void stop_recording(const struct launch *launch, const char *notice) {
  SET_HEADER_FIELD(launch, recorder, RECORDER_DONE);
  print_notice(launch, notice);
}

// Whether `python`, which is at this position in the search, is the next to try.
static bool is_untried_python(int position) {
  if (position < pythons_tried || SYS(faccessat, AT_FDCWD, python, X_OK)) return false;
  pythons_tried = position + 1;
  return true;
}

// The first that is found may well be too old, so each call moves on to another.
static void find_next_python(char *const *env) {
  static const char *const names[] = {"python3",    "python",     "python3.14", "python3.13", "python3.12",
                                      "python3.11", "python3.10", "python3.9",  "python3.8"};
  const char *lists[] = {variable(env, "PATH="), USUAL_PLACES};
  int position = 0;
  append(python, STAGED_PYTHON);
  if (is_untried_python(position++)) return;
  for (size_t name = 0; name < COUNT(names); name++)
    for (size_t list = 0; list < COUNT(lists); list++)
      for (const char *rest = lists[list]; rest;) {
        rest = next_on_path(rest, names[name], python);
        if (is_untried_python(position++)) return;
      }
  *python = 0;
}

// Before the workload starts, since its very first program may be the only Python that will do.
void choose_python(const struct launch *launch) {
  SET_HEADER_FIELD(launch, python_search, PYTHON_WANTED);
  find_next_python(launch->env);
}

static bool has_python(const struct launch *launch) {
  if (!*python && HEADER_FIELD(launch, python_search) == PYTHON_OFFERED) {
    SYS(pread64, launch->journal, python, sizeof((struct header *)0)->python, offsetof(struct header, python));
    SET_HEADER_FIELD(launch, python_search, PYTHON_TAKEN);
  }
  return *python;
}

// It inherits every signal blocked, so that only SIGKILL ends it.
static _Noreturn void become_recorder(const struct launch *launch) {
  SYS(setpriority, PRIO_PROCESS, 0, 20 - SYS(getpriority, PRIO_PROCESS, 0) + NICENESS);
  long null = SYS(openat, AT_FDCWD, "/dev/null", O_RDWR | O_CLOEXEC);
  long streams[] = {launch->command < 0 ? null : launch->command, launch->log, null};
  for (int fd = 0; fd < 3; fd++) streams[fd] = SYS(fcntl, streams[fd], F_DUPFD_CLOEXEC, 3);
  for (int fd = 0; fd < 3; fd++) SYS(dup3, streams[fd], fd, 0);
  char **kept = launch->env;
  for (char **entry = launch->env; *entry; entry++)
    if (!after(*entry, "LD_PRELOAD=")) *kept++ = *entry;
  *kept = NULL;
  char root[24], skipped[24];
  append_number(root, launch->root);
  append_number(skipped, launch->skipped_arguments);
  const char *journal = after(launch->journal_variable, JOURNAL_VARIABLE);
  const char *argv[] = {python, "-ISBc", START_RECORDER, journal, root, skipped, NULL};
  SYS(execve, python, argv, launch->env);
  for (;;) SYS(exit_group, 127);
}

static void start_recorder(const struct launch *launch) {
  long pid = SYS(clone, SIGCHLD);
  if (pid < 0) return stop_recording(launch, NOTICE("RecorderFailed"));
  SYS(setpgid, pid, pid);
  if (!pid) become_recorder(launch);
  recorder_pid = pid;
}

void recorder_ended(const struct launch *launch) {
  int64_t state = HEADER_FIELD(launch, recorder);
  recorder_pid = 0;
  if (is_evicted && state != RECORDER_DONE) {
    static struct held_file none[COUNT(((struct header *)0)->held)];
    int64_t evictions = HEADER_FIELD(launch, evictions) + 1;
    SYS(pwrite64, launch->journal, none, sizeof none, offsetof(struct header, held));
    SET_HEADER_FIELD(launch, evictions, evictions);
    SET_HEADER_FIELD(launch, recorder, RECORDER_ABSENT);
    next_start = now(CLOCK_MONOTONIC) + evictions * evictions * 5 * SECOND;  // Each one repeats the others' work.
  } else if (state == RECORDER_ABSENT) {
    find_next_python(launch->env);
  } else if (state == RECORDER_RUNNING) {
    stop_recording(launch, NOTICE("RecorderFailed"));
  }
  is_evicted = false;
}

void stop_waiting_for_recorder(const struct launch *launch) {
  if (recorder_pid) SYS(kill, recorder_pid, SIGKILL);
  if (HEADER_FIELD(launch, recorder) != RECORDER_ABSENT) return;
  print_notice(launch, recorder_pid ? NOTICE("RecorderFailed") : NOTICE("NoMemory"));
}

static bool can_spare_cpu(void) {
  static int64_t first_asked, calm_since, throttled_before;
  int64_t time = now(CLOCK_MONOTONIC), throttled = times_throttled();
  if (!first_asked) first_asked = calm_since = time;
  if (throttled != throttled_before) calm_since = time;
  throttled_before = throttled;
  return throttled < 0 || time - calm_since >= LULL || time - first_asked > LONGEST_WAIT;
}

// Returns the nanoseconds until it should be called again, or 0 if only a signal can change anything.
int64_t tend_recorder(const struct launch *launch, bool workload_runs) {
  if (HEADER_FIELD(launch, recorder) == RECORDER_DONE) return 0;
  if (!has_python(launch)) {
    bool may_yet_come = workload_runs && HEADER_FIELD(launch, python_search) != PYTHON_TAKEN;
    if (!may_yet_come || HEADER_FIELD(launch, tail) > LONGEST_UNREAD) stop_recording(launch, NOTICE("NoPython"));
    return SECOND / 4;
  }
  struct memory memory = container_memory();
  int64_t spare = memory.free - (workload_runs ? RESERVE + memory.limit / 64 : LAST_RESERVE);
  if (recorder_pid && spare < 0) {
    is_evicted = true;
    SYS(kill, recorder_pid, SIGKILL);
    if (!workload_runs) stop_recording(launch, NOTICE("NoMemory"));
  } else if (!recorder_pid && spare > RECORDER_SIZE && (!workload_runs || now(CLOCK_MONOTONIC) > next_start)) {
    if (workload_runs && !can_spare_cpu()) return LULL;
    start_recorder(launch);
  }
  if (!memory.limit) return 0;
  int64_t safe = recorder_pid && spare >= 0 ? (spare + RESERVE / 2) / FASTEST_GROWTH : SECOND;
  return safe < SECOND ? safe : SECOND;
}
