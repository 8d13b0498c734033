// Writes perf's own records into a ring for each CPU. events.py declares the same layouts.
#pragma once
#include "kernel.h"

// In the order of EVENTS in events.py.
enum event {
  SWITCH, WAKING, WAKEUP_NEW, MIGRATE, SIGNAL, WAIT_STACK, SOCKET, RETRANSMIT, DELAYED_ACK,
  ACCEPT_QUEUE, SLOW_REQUEST, AFFINITY, EXEC,
};
enum { FIRST_FORMAT = 60000, RECORD_LOST = 2, RECORD_SAMPLE = 9, MISC_KERNEL = 1, LOST_SINCE = 1 << 15 };

// As Settings in program.py. The verifier drops the code that they rule out.
const volatile struct {
  u64 first_id, cpus, with_stacks, has_state_argument, has_exit_tracepoint, has_socket_tracepoints;
  u64 wakeup_bytes, queue_rows, own_stack_ns, preempt_count_from_rq, hardirq_mask, delayed_ack_timer;
} settings = {0};
// As Controls in program.py.
volatile struct { u64 is_on, workload, piece; } controls;

struct cpu {
  u64 lost, lost_since;
  u64 unannounced;  // bytes since the recorder was last woken
  u64 site_debt, own_debt;  // when each allowance of stacks is whole again
  u64 preempt_count_at, scratch;
  u64 words[32];
};
MAP(cpus, MAP_PER_CPU, 1, struct cpu);

struct ring { int (*type)[MAP_RING]; int (*max_entries)[1 << 16]; };
struct {
  int (*type)[MAP_OF_MAPS];
  int (*max_entries)[1];
  u32 *key;
  struct ring *values[];
} rings SEC(".maps");

struct header { u32 type; u16 misc, size; };
struct plain { struct header header; u64 id; u32 pid, tid; u64 time, cpu; };
// The recorder replaces `site` and the empty call chain with the site's stack.
struct stacked { struct header header; u64 id, ip; u32 pid, tid; u64 time, site, cpu, frames; };
struct common { u32 size; u16 format; u8 flags, unused; s32 pid; };
struct name { u32 letters[4]; };
struct wide { u32 low, high; };  // a payload is not aligned for 64 bits
struct loss { struct header header; u64 since, count; u32 pid, tid; u64 time, cpu, id; };

INLINE struct cpu *this_cpu(void) {
  u32 zero = 0;
  return look_up(&cpus, &zero);
}

INLINE u64 mixed(u64 hash, u64 word) {
  hash = (hash ^ word) * 0x9E3779B97F4A7C15;
  return hash ^ hash >> 29;
}

INLINE struct wide wide(u64 value) { return (struct wide){value, value >> 32}; }
INLINE struct name name_of(struct task_struct *task) { return *(struct name *)task->comm; }

INLINE void count_loss(struct cpu *cpu, u64 time) {
  if (!cpu->lost++) cpu->lost_since = time;
}

INLINE void wake_recorder(void) {
  u32 number = current_cpu();
  void *ring = look_up(&rings, &number), *record = ring ? ring_reserve(ring, 8, 0) : 0;
  if (record) ring_discard(record, FORCE_WAKEUP);
}

// A loss is told before the first record after it.
INLINE void *reserve(struct cpu *cpu, u32 size, u64 time) {
  u32 number = current_cpu();
  void *ring = look_up(&rings, &number), *record = 0;
  if (!ring) return 0;
  if (cpu->lost) {
    struct loss *loss = ring_reserve(ring, sizeof *loss, 0);
    if (loss) {
      *loss = (struct loss){{RECORD_LOST, LOST_SINCE, sizeof *loss}, cpu->lost_since, cpu->lost,
                            0, 0, time, number, settings.first_id + MIGRATE};
      ring_submit(loss, NO_WAKEUP);
      cpu->lost = 0;
    }
  }
  if (!cpu->lost) record = ring_reserve(ring, size, 0);
  cpu->unannounced += size;
  if (!record) count_loss(cpu, time);
  return record;
}

// A sample of `task`, with its head filled in. Returns from the caller if the ring is full.
#define BEGIN(type, kind, task, when) ({ \
    _Static_assert(sizeof(type) % 8 == 0, "a record is whole words"); \
    type *begun = reserve(cpu, sizeof(type), when); \
    if (!begun) return 0; \
    begun->head.header = (struct header){RECORD_SAMPLE, MISC_KERNEL, sizeof(type)}; \
    begun->head.id = settings.first_id + (kind); \
    begun->head.pid = (task)->tgid, begun->head.tid = (task)->pid; \
    begun->head.time = (when), begun->head.cpu = current_cpu(); \
    begun; })

// The same, of a tracepoint whose payload is `fields`.
#define BEGIN_TRACE(type, kind, task, when) ({ \
    type *traced = BEGIN(type, kind, task, when); \
    u32 size = sizeof traced->fields + sizeof(struct common) - 4; \
    traced->common = (struct common){size, FIRST_FORMAT + (kind), 0, 0, (task)->pid}; \
    traced; })

INLINE int submit(struct cpu *cpu, void *record) {
  bool wakes = cpu->unannounced > settings.wakeup_bytes;
  if (wakes) cpu->unannounced = 0;
  ring_submit(record, wakes ? FORCE_WAKEUP : NO_WAKEUP);
  return 0;
}

// The start of every program.
#define WHILE_ON \
  struct cpu *cpu = this_cpu(); \
  if (!cpu || !controls.is_on) return 0
