// evidence SCENE [ARGUMENT]: an incident for each family of events. tests/families stages them.
#pragma GCC optimize("no-optimize-sibling-calls")  // or a function that only calls another is gone
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa)) void
#define NEED(condition) ((condition) ? (void)0 : (perror(#condition), exit(77)))

enum { BEFORE_MS = 500, STALL_MS = 400, AFTER_MS = 300 };

static volatile int is_over;
static char chunk[1 << 20] = {1};

static double milliseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}
static void nap(double ms) { usleep(ms * 1000); }

struct role {
  const char *name;
  void (*step)(void);
  double rest_ms;
};
static void *play(void *argument) {
  struct role *role = argument;
  prctl(PR_SET_NAME, role->name);
  while (!is_over) role->step(), nap(role->rest_ms);
  return NULL;
}
static pthread_t cast(const char *name, void (*step)(void), double rest_ms) {
  pthread_t thread;
  struct role *role = malloc(sizeof *role);
  *role = (struct role){strdup(name), step, rest_ms};
  NEED(pthread_create(&thread, NULL, play, role) == 0);
  return thread;
}
static void end_after(double ms, pthread_t thread) { nap(ms), is_over = 1, pthread_join(thread, NULL); }

// Locks.
static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER, audit_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
FRAME post_entry(void) { pthread_mutex_lock(&ledger_lock), nap(2), pthread_mutex_unlock(&ledger_lock); }
FRAME await_work(void) {
  pthread_mutex_lock(&queue_lock), pthread_cond_wait(&has_work, &queue_lock), pthread_mutex_unlock(&queue_lock);
}
static void crowd(const char *unused) {
  pthread_t clerks[8];
  char name[16];
  cast("spare", await_work, 0);
  for (int n = 0; n < 8; n++) sprintf(name, "clerk-%d", n), clerks[n] = cast(name, post_entry, 1);
  for (int n = 0; n < 10; n++) nap(100), pthread_cond_signal(&has_work);
  for (int n = 0; n < 8; n++) end_after(0, clerks[n]);
}

static void take_both(pthread_mutex_t *one, pthread_mutex_t *other) {
  pthread_mutex_lock(one), nap(50), pthread_mutex_lock(other);
}
FRAME transfer(void) { take_both(&ledger_lock, &audit_lock); }
FRAME reconcile(void) { take_both(&audit_lock, &ledger_lock); }
static void deadlock(const char *unused) { cast("teller", transfer, 1), cast("auditor", reconcile, 1), nap(700); }

static int file;
FRAME open_mailbox(void) { flock(file, LOCK_EX), flock(file, LOCK_UN); }
FRAME expunge(void) {
  for (double until = milliseconds() + STALL_MS; milliseconds() < until;)
    for (volatile int n = 0; n < 5000; n++) {}
}
static void mailbox(const char *unused) {
  int is_child = !fork();
  file = open("inbox", O_CREAT | O_RDWR, 0600);
  if (is_child) prctl(PR_SET_NAME, "janitor"), nap(BEFORE_MS), flock(file, LOCK_EX), expunge(), _exit(0);
  end_after(BEFORE_MS + STALL_MS + AFTER_MS, cast("reader", open_mailbox, 5));
}

// One thread fills a large mapping, and holds the process's mmap_lock meanwhile.
FRAME new_arena(void) { munmap(mmap(NULL, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1 << 20); }
FRAME prefault(size_t size) {
  munmap(mmap(NULL, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0), size);
}
static void arenas(const char *unused) {
  pthread_t victim = cast("allocator", new_arena, 2);
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), prctl(PR_SET_NAME, "warmer"), nap(BEFORE_MS);
  prefault(400 << 20), end_after(AFTER_MS, victim);
}

// System calls and probes: the hundredth request waits for a slow backend.
static int sockets[2];
FRAME search_index(void) { expunge(); }
static void answer(void) {
  static int count;
  NEED(read(sockets[1], chunk, 1) >= 0);
  if (++count == 100) search_index();
  send(sockets[1], chunk, 1, MSG_NOSIGNAL);
}
FRAME handle_request(void) { NEED(write(sockets[0], chunk, 1) == 1 && read(sockets[0], chunk, 1) == 1); }
static void requests(const char *unused) {
  struct sockaddr_in at = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof at;
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  NEED(!bind(listener, (void *)&at, size) && !listen(listener, 1) && !getsockname(listener, (void *)&at, &size));
  NEED(connect(sockets[0] = socket(AF_INET, SOCK_STREAM, 0), (void *)&at, size) == 0);
  sockets[1] = accept(listener, NULL, NULL);
  printf("port=%d\n", ntohs(at.sin_port));
  cast("backend", answer, 0), prctl(PR_SET_NAME, "frontend");
  for (int n = 0; n < 150; n++) handle_request(), nap(4);
}

// The disk.
static void fill(const char *name, int mebibytes) {
  int out = open(name, O_CREAT | O_WRONLY | O_TRUNC, 0600);
  while (mebibytes--) NEED(write(out, chunk, sizeof chunk) > 0);
  fsync(out), posix_fadvise(out, 0, 0, POSIX_FADV_DONTNEED), close(out);
}
FRAME sync_log(void) { NEED(pwrite(file, chunk, 512, 0) > 0 && fdatasync(file) == 0); }
static void dump(const char *unused) {
  file = open("redo.log", O_CREAT | O_WRONLY, 0600);
  pthread_t victim = cast("logger", sync_log, 5);
  prctl(PR_SET_NAME, "dumper"), nap(BEFORE_MS), fill("dump.bin", 400), end_after(AFTER_MS, victim);
  unlink("dump.bin");
}

// Memory: a file that is far larger than its reader's cgroup.
enum { INDEX_MIB = 100 };
static void make_index(const char *unused) { fill("index.bin", INDEX_MIB); }
FRAME probe_index(volatile char *index) {
  for (double until = milliseconds() + STALL_MS; milliseconds() < until;) index[random() % (INDEX_MIB << 20)];
}
static void squeezed(const char *procs) {
  NEED(dprintf(open(procs, O_WRONLY), "%d", getpid()) > 0), prctl(PR_SET_NAME, "lookup");
  char *index = mmap(NULL, INDEX_MIB << 20, PROT_READ, MAP_SHARED, open("index.bin", O_RDONLY), 0);
  NEED(index != MAP_FAILED), madvise(index, INDEX_MIB << 20, MADV_RANDOM);
  for (int step = 0; step < 160; step++) step == 100 ? probe_index(index) : nap(5);
}

// Timers and interrupts: a servo on one CPU, which a more urgent thread takes for 20.5 periods.
static void become(const char *name, int priority) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(0, &one), prctl(PR_SET_NAME, name);
  NEED(!sched_setaffinity(0, sizeof one, &one));
  NEED(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){priority}));
}
// Both keep to the clock, so that the urgent one comes while the servo, or cyclictest, is asleep.
static struct timespec soon(long ms, long phase_ns) {
  long even_ms = ((long)milliseconds() + ms) / 2 * 2;
  return (struct timespec){even_ms / 1000, even_ms % 1000 * 1000000 + phase_ns};
}
static void *recalibrate(void *unused) {
  struct timespec due = soon(BEFORE_MS, 600000);
  become("calibrate", 60), clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
  for (double until = milliseconds() + 41; milliseconds() < until;) {}
  return NULL;
}
static void servo(const char *unused) {
  pthread_t other;
  struct timespec due = soon(0, 0);
  double worst = 0;
  pthread_create(&other, NULL, recalibrate, NULL), become("servo", 50);
  for (int n = 0; n < 400; n++) {
    double due_ms;
    do due.tv_nsec += 2000000, due.tv_sec += due.tv_nsec / 1000000000, due.tv_nsec %= 1000000000;
    while ((due_ms = due.tv_sec * 1e3 + due.tv_nsec / 1e6) < milliseconds());
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    if (milliseconds() - due_ms > worst) worst = milliseconds() - due_ms;
  }
  printf("worst_us=%.0f\n", 1000 * worst);
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*stage)(const char *argument);
  } scenes[] = {{"crowd", crowd},       {"deadlock", deadlock}, {"mailbox", mailbox},       {"arenas", arenas},
                {"requests", requests}, {"dump", dump},         {"make-index", make_index}, {"squeezed", squeezed},
                {"servo", servo}};
  for (size_t n = 0; argc > 1 && n < sizeof scenes / sizeof *scenes; n++)
    if (!strcmp(scenes[n].name, argv[1])) return scenes[n].stage(argv[2]), 0;
  return fputs("no such scene\n", stderr), 2;
}
