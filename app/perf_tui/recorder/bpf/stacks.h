// Decides which stacks are news, and has the kernel sample those. docs/recording.md has the rules.
#pragma once
#include "records.h"

enum { MS = 1000000, SITES = 1 << 17, THREADS = 1 << 18 };
#define LONG_WAIT_NS (1ULL * MS)
#define REFRESH_NS (5000ULL * MS)  // as in sites.py
#define SITE_NS (MS / 4)
#define MOST_DEBT_NS (2000ULL * MS)
#define LITTLE_DEBT_NS (10ULL * MS)

// Perf events whose samples have the kernel's frames, and for `copies` the user stack too.
MAP(copies, MAP_PERF_EVENTS, 1, u32);
MAP(chains, MAP_PERF_EVENTS, 1, u32);

// The payload of such a sample. The parts that it is not for are those of the stack of `base`.
struct definition { u64 key, base; u32 parts; };
enum { KERNEL_PART = 1, USER_PART = 2 };

// A collision in one of these tables only makes us forget.
struct site { u64 key, taken_at; };
MAP(sites, MAP_ARRAY, SITES, struct site);
struct thread {
  u32 tid;
  u16 call;  // its system call at the last switch-out
  u16 affinity;
  u64 site;
  u64 left_at;  // 0 while it runs
  u64 back_at;  // from a long wait, whose stack is still to be taken
};
MAP(threads, MAP_ARRAY, THREADS, struct thread);

INLINE struct thread *slot_of(u32 tid) {
  u32 slot = tid % THREADS;
  return look_up(&threads, &slot);
}

INLINE struct thread *known_thread(u32 tid) {
  struct thread *thread = slot_of(tid);
  return thread && tid && thread->tid == tid ? thread : 0;
}

INLINE bool has_user_code(struct task_struct *task) {
  return !(task->flags & (PF_KTHREAD | PF_IO_WORKER)) && task->mm;
}

// Each stack adds `cost` to a debt that time pays off.
INLINE bool can_afford(u64 *debt, u64 now, u64 cost, u64 most) {
  if (*debt > now + most) return 0;
  *debt = (*debt > now ? *debt : now) + cost;
  return 1;
}

// The greater the debt, the longer a wait has to be. From 200 ms on, any is.
INLINE bool deserves_own_stack(struct cpu *cpu, u64 now, u64 waited) {
  if (cpu->own_debt > now + MOST_DEBT_NS) cpu->own_debt = now + MOST_DEBT_NS;
  return waited >= LONG_WAIT_NS && can_afford(&cpu->own_debt, now, settings.own_stack_ns, 10 * waited);
}

INLINE bool take_stack(void *context, u64 key, u64 base, u32 parts) {
  struct definition definition = {key, base, parts};
  void *events = parts & USER_PART ? (void *)&copies : &chains;
  return !perf_output(context, events, CURRENT_CPU, &definition, 20);
}

// Whether the recorder has a stack for this site, which it may only now be given.
INLINE bool learn_site(void *context, u64 key, u32 parts, u64 now, u64 *debt, u64 cost, u64 most) {
  u32 slot = key % SITES;
  struct site *site = look_up(&sites, &slot);
  if (!site) return 0;
  bool is_known = site->key == key;
  if (is_known && now < site->taken_at + REFRESH_NS) return 1;
  if (!can_afford(debt, now, cost, most)) return is_known;
  if (!take_stack(context, key, 0, parts)) {  // until there is room for a copy, its kernel frames do
    if (!is_known) take_stack(context, key, 0, KERNEL_PART);
    return is_known;
  }
  *site = (struct site){key, now};
  return 1;
}

// How deep in its stack the kernel is, which tells its paths apart. In a system call it is random.
INLINE u64 kernel_depth(struct cpu *cpu, void *context) {
  *(void *volatile *)&cpu->scratch = context;  // the verifier allows no arithmetic on the pointer
  return *(volatile u64 *)&cpu->scratch % 4096;
}

// Of the words on top of the user stack, those that lead into the program: its calls, new and old.
INLINE u64 with_callers(struct cpu *cpu, struct task_struct *task, u64 sp, u64 key) {
  u64 start = task->mm->start_code, size = task->mm->end_code - start;
  read_user(cpu->words, sizeof cpu->words, (void *)sp);
#pragma unroll
  for (int place = 0; place < sizeof cpu->words / 8; place++) {
    u64 offset = cpu->words[place] - start;
    // No branch, or the verifier would follow every combination.
    u64 is_inside = ~offset & (offset - size);
    asm volatile("%0 s>>= 63" : "+r"(is_inside));
    key += (offset & is_inside) * (2 * place + 1);
  }
  return mixed(key, 1);
}

// The key of the place at which the current task is. `key` has what else sets it apart.
INLINE u64 user_site(void *context, struct cpu *cpu, struct task_struct *task, u64 key, bool sleeps, u64 now) {
  struct pt_regs *registers = user_registers(task);
  s32 call = SYSTEM_CALL(registers);
  u32 parts = KERNEL_PART | USER_PART;
  key = mixed(mixed(key, (u64)task->tgid << 32 | (u32)call), registers->sp);
  if (call < 0) {  // an interrupt strikes anywhere, and must not use up the allowance of sleeps
    key = mixed(key, USER_IP(registers) >> 5);
    learn_site(context, key, parts, now, &cpu->site_debt, 4 * SITE_NS, 10 * LITTLE_DEBT_NS);
    return key;
  }
  key = mixed(key, USER_IP(registers));
  learn_site(context, key, parts, now, &cpu->site_debt, SITE_NS, MOST_DEBT_NS);
  if (!sleeps && call != SYS_futex) return key;
  // Two callers can share both pointers. Who sleeps, or releases a lock, is worth telling apart.
  // Old calls can make this key new time and again, so it has only a small allowance.
  u64 finer = with_callers(cpu, task, registers->sp, key);
  u64 cost = settings.own_stack_ns, most = 10 * LITTLE_DEBT_NS;
  return learn_site(context, finer, parts, now, &cpu->site_debt, cost, most) ? finer : key;
}

INLINE u64 kernel_site(void *context, struct cpu *cpu, u64 key, u64 now) {
  key = mixed(key, kernel_depth(cpu, context));
  learn_site(context, key, KERNEL_PART, now, &cpu->site_debt, SITE_NS, MOST_DEBT_NS);
  return key;
}

// Returns the key of the new stack, or `base` if there was no room for it.
INLINE u64 own_stack(void *context, u64 base, u32 parts, u64 now) {
  u64 key = mixed(now, current_cpu());
  return take_stack(context, key, base, parts) ? key : base;
}
