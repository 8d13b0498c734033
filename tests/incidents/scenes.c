// scenes SCENE [ARGUMENT]. catalogue.py says what is true in each.
#pragma GCC optimize("no-optimize-sibling-calls")  // or a function that only calls another is gone
#include "scene.h"
#include <sys/eventfd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];
static char byte;
static unsigned long count;

THREAD(timer) { return pause_ms((long)argument), stopping = 1, NULL; }
static void stop_later(void) { start(timer, LEAD_MS + STALL_MS + TAIL_MS); }
FRAME idle_step(void) {}

// A UDP request crosses a veth pair into another namespace, where a worker answers by eventfd.
static int jobs, results;
FRAME resize_image(void) { COMPUTE(STALL_MS); }
THREAD(image_worker) {
  call_me("image-worker");
  for (int job = 0; read(jobs, &count, 8) == 8; job++) {
    if (job == 120) resize_image();
    eventfd_write(results, 1);
  }
  return NULL;
}
static struct sockaddr_in gateway_address(void) {
  return (struct sockaddr_in){AF_INET, htons(4000), {inet_addr("10.213.0.2")}};
}
static void gateway(const char *unused) {
  struct sockaddr_in at = gateway_address(), from;
  socklen_t size = sizeof from;
  int socket_ = socket(AF_INET, SOCK_DGRAM, 0);
  MUST(bind(socket_, (void *)&at, sizeof at) == 0);
  jobs = eventfd(0, 0), results = eventfd(0, 0), start(image_worker, 0), call_me("gateway");
  while (recvfrom(socket_, &byte, 1, 0, (void *)&from, &size) == 1) {
    eventfd_write(jobs, 1), eventfd_read(results, &count);
    sendto(socket_, &byte, 1, 0, (void *)&from, size);
  }
}
FRAME ask_gateway(void) { MUST(write(ends[0], &byte, 1) == 1 && read(ends[0], &byte, 1) == 1); }
static void udp_client(const char *unused) {
  struct sockaddr_in at = gateway_address();
  MUST(connect(ends[0] = socket(AF_INET, SOCK_DGRAM, 0), (void *)&at, sizeof at) == 0);
  stop_later(), be_victim("thumbnailer", ask_gateway);
}

static void write_to(const char *folder, const char *name, const char *text) {
  char path[512];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  int file = open(path, O_WRONLY);
  MUST(write(file, text, strlen(text)) > 0), close(file);
}
static void set_frozen(const char *group, int is_frozen) {
  if (strstr(group, "/freezer/")) write_to(group, "freezer.state", is_frozen ? "FROZEN" : "THAWED");
  else write_to(group, "cgroup.freeze", is_frozen ? "1" : "0");
}
static void freezer(const char *group) {
  if (!fork()) write_to(group, "cgroup.procs", "0"), stop_later(), be_victim("tenant", idle_step), _exit(0);
  call_me("checkpointer"), pause_ms(LEAD_MS);
  set_frozen(group, 1), pause_ms(STALL_MS), set_frozen(group, 0), wait(NULL);
}

FRAME solve_model(void) {
  for (double until = clock_ms(CLOCK_THREAD_CPUTIME_ID) + 30; clock_ms(CLOCK_THREAD_CPUTIME_ID) < until;)
    for (volatile int i = 0; i < 5000; i++) {}
}
static void deadline_overrun(const char *unused) {
  struct {
    unsigned size, policy;
    unsigned long flags;
    int nice, priority;
    unsigned long runtime, deadline, period;
  } attr = {sizeof attr, SCHED_DEADLINE, .runtime = 20e6, .deadline = 400e6, .period = 400e6};
  call_me("planner"), MUST(syscall(SYS_sched_setattr, 0, &attr, 0) == 0);
  for (int period = 0; period < 5; period++) {
    if (period == 3) solve_model();
    sched_yield();
  }
  printf("stall_ms=380\n");
}

FRAME read_state(void) { pthread_mutex_lock(&lock), pthread_mutex_unlock(&lock); }
FRAME dump_state(void) { COMPUTE(STALL_MS); }
THREAD(servo) { return become_real_time(40), be_victim("servo", read_state), NULL; }
static void inheritance(const char *unused) {
  pthread_mutexattr_t attr;
  pthread_mutexattr_init(&attr), pthread_mutexattr_setprotocol(&attr, PTHREAD_PRIO_INHERIT);
  pthread_mutex_init(&lock, &attr);
  pthread_t victim = start(servo, 0);
  call_me("telemetry"), pause_ms(LEAD_MS);
  pthread_mutex_lock(&lock), dump_state(), pthread_mutex_unlock(&lock), wind_down(victim);
}

FRAME resolve_name(void) { pause_ms(STALL_MS); }
FRAME run_hook(void) {
  if (count++, !fork()) {
    call_me("hook");
    if (count == 100) resolve_name();
    _exit(0);
  }
  wait(NULL);
}
static void slow_child(const char *unused) { stop_later(), be_victim("dispatcher", run_hook); }

FRAME poll_for_lock(void) {
  while (pthread_mutex_trylock(&lock)) usleep(1000);
  pthread_mutex_unlock(&lock);
}
FRAME merge_segments(void) { COMPUTE(STALL_MS); }
THREAD(searcher) { return be_victim("searcher", poll_for_lock), NULL; }
static void polled_lock(const char *unused) {
  pthread_t victim = start(searcher, 0);
  call_me("merger"), pause_ms(LEAD_MS);
  pthread_mutex_lock(&lock), merge_segments(), pthread_mutex_unlock(&lock), wind_down(victim);
}

// No one request is slow, but one page makes hundreds of them.
FRAME run_query(void) { COMPUTE(1); }
FRAME render_list(void) {
  for (int rows = ++count == 100 ? STALL_MS : 1; rows--;)
    MUST(write(ends[0], &byte, 1) == 1 && read(ends[0], &byte, 1) == 1);
}
static void many_queries(const char *unused) {
  MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  if (!fork()) {
    call_me("database"), close(ends[0]);
    while (read(ends[1], &byte, 1) == 1) run_query(), MUST(write(ends[1], &byte, 1) == 1);
    _exit(0);
  }
  stop_later(), be_victim("web", render_list);
}

// A job sends its work in batches, with long sleeps between them. Nothing stalls.
THREAD(consumer) {
  call_me("consumer");
  while (read(ends[0], &byte, 1) == 1) COMPUTE(0.5);
  return NULL;
}
FRAME wait_for_next_batch(void) { pause_ms(450); }
static void batches(const char *unused) {
  MUST(pipe(ends) == 0), start(consumer, 0), call_me("producer");
  for (int batch = 0; batch < 4; batch++) {
    for (int item = 0; item < 40; item++) MUST(write(ends[1], &byte, 1) == 1), pause_ms(2);
    wait_for_next_batch();
  }
}

int main(int argc, char **argv) {
  static const struct scene scenes[] = {
      {"gateway", gateway},         {"udp-client", udp_client},
      {"freezer", freezer},         {"deadline-overrun", deadline_overrun},
      {"inheritance", inheritance}, {"slow-child", slow_child},
      {"polled-lock", polled_lock}, {"many-queries", many_queries},
      {"batches", batches},         {NULL}};
  return play(scenes, argc, argv);
}
