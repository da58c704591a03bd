#pragma once
#include "journal.h"

// These repeat pod_shim/layout.py.
#define SHIM_DIR "/.lineage-shim"
#define STATE_DIR "/.lineage-state"
#define STAGED_PYTHON STATE_DIR "/runtime/python"
#define CONFIG_VARIABLE "LINEAGE_RECORDER="

// A line of frames.NOTICES.
#define NOTICE(reason) "\n[lineage:1]!" reason ".\n"

struct launch {
  long root;  // The container's oldest process.
  long log;   // A descriptor for its standard error.
  long journal;
  char journal_variable[256];
  long skipped_arguments;  // Those that the kernel put before a script's name.
  char **env;
};

// processes.c
long read_file(const char *path, char *to, size_t room);
long container_root(void);
bool handles_signal(long pid, int signal);
char *append_container_name(char *to);

// init.c
bool find_python(char *const *env, int *position, char path[MAX_PATH]);
void become_init(const struct launch *);  // Returns in the workload.
