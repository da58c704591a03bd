// The rewrite points AWS clients at the S3 proxy, but cannot see an endpoint that the image sets. That one must win.
#include "boot.h"

static bool is_other_endpoint_in_config(char *const *env, const char *upstream) {
  static char path[MAX_PATH], config[1 << 16];
  const char *named = variable(env, "AWS_CONFIG_FILE=") ?: "~/.aws/config", *in_home = after(named, "~");
  const char *start = in_home ? variable(env, "HOME=") ?: "/root" : "", *end = in_home ?: named;
  if (length(start) + length(end) >= sizeof path) return false;
  append(append(path, start), end);
  read_file(path, config, sizeof config);
  return find(config, "endpoint_url") && !(*upstream && find(config, upstream));
}

// Whether this entry of `env` would send requests elsewhere than the container itself says.
bool hides_own_endpoint(const char *entry, char *const *env) {
  static char path[64], upstream[MAX_PATH];
  const char *port = after(entry, PROXY_ASSIGNMENT);
  if (!port || length(port) > 5) return false;
  append(append(path, UPSTREAM_FILE), port);
  if (SYS(faccessat, AT_FDCWD, path, F_OK)) return false;  // No proxy of ours has that port.
  read_file(path, upstream, sizeof upstream);
  const char *own = variable(env, "AWS_ENDPOINT_URL=") ?: variable(env, "AWS_ENDPOINT=") ?: "";
  if (!*own) return is_other_endpoint_in_config(env, upstream);
  const char *rest = *upstream ? after(own, upstream) : NULL;
  return !rest || (*rest && !equal(rest, "/"));
}
