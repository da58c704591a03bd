// Uses files where little is allowed: on small stacks, in signal handlers, after vfork, and with no descriptor to spare.
// It prints only what must be the same bare and recorded.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static void *save(void *name) {
  close(open("draft", O_WRONLY | O_CREAT | O_TRUNC, 0644));
  rename("draft", name);
  return NULL;
}

static void on_signal(int number) { save("from-handler"); }
static void on_tick(int number) { close(open("from-handler", O_RDONLY)); }

static void small_stacks(void) {
  enum { PAGE = 4096, CLASSIC_SIGSTKSZ = 8192 };
  char *pages = mmap(NULL, 4 * PAGE + CLASSIC_SIGSTKSZ, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mprotect(pages + 4 * PAGE, CLASSIC_SIGSTKSZ, PROT_READ | PROT_WRITE);
  save("warm");  // Binding a symbol takes stack too.
  sigaltstack(&(stack_t){pages + 4 * PAGE, 0, CLASSIC_SIGSTKSZ}, NULL);
  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
  raise(SIGUSR1);
  pthread_t thread;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
  pthread_create(&thread, &attributes, save, "from-thread");
  pthread_join(thread, NULL);
  printf("small stacks: %d %d\n", access("from-handler", F_OK), access("from-thread", F_OK));
}

static void interrupted(void) {
  save("from-handler");
  signal(SIGALRM, on_tick);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
  int changed = 0;
  for (int turn = 0; turn < 2000; turn++) {
    errno = EDOM;
    save("busy");
    changed += errno != EDOM;
  }
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
  printf("errno changed: %d\n", changed);
}

static void after_vfork(void) {
  char **before = environ, *first = *environ;
  int status;
  if (!vfork()) {
    dup2(open("from-child", O_WRONLY | O_CREAT, 0644), 1);
    execle("/bin/sh", "sh", "-c", "echo child; exit 7", NULL, (char *[]){NULL});
    _exit(1);
  }
  wait(&status);
  printf("vfork: %d %d\n", WEXITSTATUS(status), environ == before && *environ == first);
}

static void descriptors(void) {
  printf("lowest free: %d\n", dup(1));
  for (int fd = 3; fd < 1024; fd++) close(fd);
  int own = open("own", O_RDWR | O_CREAT | O_TRUNC, 0644);
  for (int fd = own + 1; fd < 64; fd++) dup2(own, fd);
  save("with-all-reused");
  setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, 64});
  int renamed = rename("warm", "cold"), opened = open("cold", O_RDONLY), error = errno;
  printf("none spare: %d %d %d, written by others: %ld\n", renamed, opened, error, (long)lseek(own, 0, SEEK_END));
}

int main(void) {
  setbuf(stdout, NULL);
  interrupted();
  after_vfork();
  unlink("from-handler");
  small_stacks();
  descriptors();
}
