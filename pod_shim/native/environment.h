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
         length(ours->probe) + 2 * length(ours->hooks) + 32;
}

// `to` has room for ADDED_VARIABLES more than `env`, and `text` for injected_text_size.
static inline char **inject(const struct injection *ours, char *const *env, char **to, char *text) {
  const char *theirs = variable(env, "LD_PRELOAD="), *preload = theirs ?: "", *probe = find(preload, ours->probe);
  char *new_preload = text, *libraries = append(text, "LD_PRELOAD=");
  text = append(libraries, preload);
  if (ours->remove_probe && probe) {
    const char *rest = probe + length(ours->probe);
    text = probe == preload ? append(libraries, rest + !!*rest) : append(libraries + (probe - preload) - 1, rest);
  } else if (!ours->remove_probe && !probe) {
    text = append(append(text, theirs ? ":" : ""), ours->probe);
  }

  // The hooks go first, since Python runs only the first sitecustomize that it finds. They also stand for an
  // empty value, since an empty entry would add the working folder.
  const char *hooks = after(ours->hooks, HOOKS_VARIABLE), *path = variable(env, "PYTHONPATH=");
  char *new_path = hooks && !after(path ?: "", hooks) ? text + 1 : NULL;
  if (new_path) text = append(append(new_path, "PYTHONPATH="), hooks);
  if (new_path && path) append(append(text, ":"), *path ? path : hooks);

  size_t count = 0;
  for (char *const *entry = env; entry && *entry; entry++) {
    bool replaced = after(*entry, "LD_PRELOAD=") || after(*entry, "LINEAGE_SCOPE=");
    if (!replaced && !(new_path && after(*entry, "PYTHONPATH="))) to[count++] = *entry;
  }
  if (*libraries || (theirs && !*theirs)) to[count++] = new_preload;
  if (new_path) to[count++] = new_path;
  if (*ours->journal && !variable(env, JOURNAL_VARIABLE)) to[count++] = (char *)ours->journal;
  if (hooks && !variable(env, HOOKS_VARIABLE)) to[count++] = (char *)ours->hooks;
  if (*ours->scope) to[count++] = (char *)ours->scope;
  to[count] = NULL;
  return to;
}

// Gives LD_PRELOAD and PYTHONPATH back the values that they had before `inject`, in place.
static inline void withdraw(const char *probe, const char *hooks, char **env) {
  char **kept = env;
  for (; *env; env++) {
    char *preload = (char *)after(*env, "LD_PRELOAD="), *path = (char *)after(*env, "PYTHONPATH=");
    char *ours = preload ? (char *)find(preload, probe) : NULL;
    const char *theirs = path && hooks ? after(path, hooks) : NULL;
    if ((ours && equal(preload, probe)) || (theirs && !*theirs)) continue;
    if (ours > preload && equal(ours, probe)) ours[-1] = 0;
    if (theirs && *theirs == ':') append(path, equal(theirs + 1, hooks) ? "" : theirs + 1);
    *kept++ = *env;
  }
  *kept = NULL;
}

// The result lives until the calling function returns.
#define INJECTED(ours, env)                                                                    \
  inject(ours, env, __builtin_alloca((count_strings(env) + ADDED_VARIABLES) * sizeof(char *)), \
         __builtin_alloca(injected_text_size(ours, env)))
