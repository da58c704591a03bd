// Puts the probe and the hooks into an environment, beside whatever it already preloads.
#pragma once
#include "journal.h"

struct injection {
  const char *probe;
  const char *journal, *hooks, *scope;  // NAME=value, or "" for none.
  bool remove_probe;                    // The program could not load it.
};

enum { ADDED_VARIABLES = 6 };

static inline size_t injected_text_size(const struct injection *ours, char *const *env) {
  return length(variable(env, "LD_PRELOAD=") ?: "") + length(variable(env, "PYTHONPATH=") ?: "") +
         length(ours->probe) + length(ours->hooks) + 32;
}

// `to` has room for ADDED_VARIABLES more than `env`, and `text` for injected_text_size.
static inline char **inject(const struct injection *ours, char *const *env, char **to, char *text) {
  const char *preload = variable(env, "LD_PRELOAD=") ?: "", *probe = find(preload, ours->probe);
  char *new_preload = text, *libraries = append(text, "LD_PRELOAD=");
  text = append(libraries, preload);
  if (ours->remove_probe && probe) {
    const char *rest = probe + length(ours->probe);
    text = probe == preload ? append(libraries, rest + !!*rest) : append(libraries + (probe - preload) - 1, rest);
  } else if (!ours->remove_probe && !probe) {
    text = append(append(text, *preload ? ":" : ""), ours->probe);
  }

  // The hooks go first, since Python runs only the first sitecustomize that it finds.
  const char *hooks = after(ours->hooks, HOOKS_VARIABLE), *path = variable(env, "PYTHONPATH=") ?: "";
  char *new_path = hooks && !after(path, hooks) ? text + 1 : NULL;
  if (new_path) append(append(append(append(new_path, "PYTHONPATH="), hooks), *path ? ":" : ""), path);

  size_t count = 0;
  for (char *const *entry = env; entry && *entry; entry++) {
    bool replaced = after(*entry, "LD_PRELOAD=") || after(*entry, "LINEAGE_SCOPE=");
    if (!replaced && !(new_path && after(*entry, "PYTHONPATH="))) to[count++] = *entry;
  }
  if (*libraries) to[count++] = new_preload;
  if (new_path) to[count++] = new_path;
  if (!variable(env, JOURNAL_VARIABLE)) to[count++] = (char *)ours->journal;
  if (hooks && !variable(env, HOOKS_VARIABLE)) to[count++] = (char *)ours->hooks;
  if (*ours->scope) to[count++] = (char *)ours->scope;
  to[count] = NULL;
  return to;
}

// The result lives until the calling function returns.
#define INJECTED(ours, env)                                                                    \
  inject(ours, env, __builtin_alloca((count_strings(env) + ADDED_VARIABLES) * sizeof(char *)), \
         __builtin_alloca(injected_text_size(ours, env)))
