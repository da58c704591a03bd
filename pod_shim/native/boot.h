#pragma once
#include "journal.h"
#include "processes.h"

// These repeat pod_shim/layout.py.
#define SHIM_DIR "/.lineage-shim"
#define STATE_DIR "/.lineage-state"
#define STAGED_PYTHON STATE_DIR "/runtime/python"
#define CONFIG_VARIABLE "LINEAGE_RECORDER="

// These repeat pod_shim/proxy_address.py.
#define PROXY_ASSIGNMENT "AWS_ENDPOINT_URL_S3=http://127.0.0.1:"
#define UPSTREAM_FILE STATE_DIR "/s3-upstream-"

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

// container.c
long container_root(void);
void kill_leftovers(long spared_group);
char *append_container_name(char *to);
unsigned long memory_limit(void);

// endpoint.c
bool hides_own_endpoint(const char *entry, char *const *env);

// init.c
bool find_python(char *const *env, int *position, char path[MAX_PATH]);
void become_init(const struct launch *);  // Returns in the workload.
