// The kernel's side of `perf-tui record`. Run build.py after any change here.
#include "block.h"
#include "scheduler.h"
#include "sockets.h"

// The kernel lends its tracing helpers only to a program whose licence is compatible with its own.
char licence[] SEC("license") = "Dual MIT/GPL";

// It slows every system call, so it is attached only where newer tracepoints are missing.
SEC("tp_btf/sys_exit") int on_call_exit(u64 *context) {
  WHILE_ON;
  struct task_struct *task = current_task();
  if (!settings.has_exit_tracepoint) after_wait(context, cpu, task, USER_PART);
  if (!settings.has_socket_tracepoints) after_socket_call(cpu, task, (void *)context[0], context[1]);
  return 0;
}

enum { MOST_ANCESTORS = 64, ARGUMENT_BYTES = 508 };
struct exec_record { struct plain head; struct common common; struct { char arguments[ARGUMENT_BYTES]; } fields; };

INLINE bool is_of_workload(struct task_struct *task) {
  for (int depth = 0; depth < MOST_ANCESTORS && task->tgid > 1; depth++, task = task->real_parent)
    if (task->tgid == controls.workload) return 1;
  return 0;
}

SEC("tp_btf/sched_process_exec") int on_exec(u64 *context) {
  WHILE_ON;
  struct task_struct *task = current_task();
  if (!controls.workload || !is_of_workload(task)) return 0;
  u64 now = monotonic_ns(), size = task->mm->arg_end - task->mm->arg_start - 1;
  if (size >= ARGUMENT_BYTES) size = ARGUMENT_BYTES - 1;
  struct exec_record *record = BEGIN_TRACE(struct exec_record, EXEC, task, now);
  char *text = record->fields.arguments;
  __builtin_memset(&record->fields, 0, sizeof record->fields);
  read_user(text, size, (void *)task->mm->arg_start);
  for (u32 place = 0; place < size; place++) {
    u64 is_end = (u64)(u8)text[place] - 1;
    asm volatile("%0 >>= 63" : "+r"(is_end));  // no branch, for the verifier's sake
    text[place] |= is_end * ' ';
  }
  return submit(cpu, record);
}

// As _SLEEPER in sleepers.py.
enum { MOST_KERNEL_FRAMES = 32, MOST_REGISTERS = 14 };
struct sleeper {
  s32 pid, tid, state, call;
  u64 argument, switches, site;
  u64 registers[MOST_REGISTERS];  // those of UNWINDING_REGISTERS, in their order
  u64 kernel_frames[MOST_KERNEL_FRAMES];
};
MAP(sleeper_room, MAP_PER_CPU, 1, struct sleeper);

SEC("iter/task") int list_sleepers(struct bpf_iter__task *context) {
  struct cpu *cpu = this_cpu();
  u32 zero = 0;
  struct task_struct *task = context->task;
  struct sleeper *sleeper = look_up(&sleeper_room, &zero);
  if (!cpu || !task || !sleeper || !has_user_code(task)) return 0;
  struct thread *thread = known_thread(task->pid);
  // In a cpuset every thread has one, and all those at once would fill the ring.
  u16 inherited = task->pid == task->tgid ? 0 : affinity_of(task->group_leader);
  if (affinity_of(task) != inherited && !thread && controls.is_on) tell_affinity(cpu, task, monotonic_ns());
  if (!(sleeper->state = state_bit(task, task->__state))) return 0;
  struct pt_regs *own = user_registers(task);
  sleeper->pid = task->tgid, sleeper->tid = task->pid, sleeper->call = SYSTEM_CALL(own);
  sleeper->argument = sleeper->call < 0 ? 0 : FIRST_ARGUMENT(own);
  sleeper->switches = task->nvcsw + task->nivcsw, sleeper->site = thread ? thread->site : 0;
  u64 *to = sleeper->registers;
#ifdef ARM64
  read_kernel(to, 12 * 8, &own->regs[19]);
  to[12] = own->sp, to[13] = own->pc;
#else
  to[0] = own->bx, to[1] = own->bp, to[2] = own->sp, to[3] = own->ip;
  to[4] = own->r12, to[5] = own->r13, to[6] = own->r14, to[7] = own->r15;
#endif
  task_stack(task, sleeper->kernel_frames, sizeof sleeper->kernel_frames, 0);
  seq_write(context->meta->seq, sleeper, sizeof *sleeper);
  return 0;
}
