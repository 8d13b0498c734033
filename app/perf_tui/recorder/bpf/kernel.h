// The little of the kernel that the program uses. libbpf finds each field's real place by BTF.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int s32;
typedef long long s64;
typedef _Bool bool;

#define SEC(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
#define HAS_FIELD(field) __builtin_preserve_field_info(field, 2)
#define SIZE_OF(field) __builtin_preserve_field_info(field, 1)
#define OFFSET_OF(type, field) __builtin_preserve_field_info(((type *)0)->field, 0)
#define ENUM_VALUE(type, name) __builtin_preserve_enum_value(*(type *)name, 1)
#define HAS_ENUM_VALUE(type, name) __builtin_preserve_enum_value(*(type *)name, 0)
// For a pointer whose type the verifier does not know. A bad one gives 0.
#define READ(field) ({ __typeof__((void)0, field) value; read_kernel(&value, sizeof value, &(field)); value; })
#define MAP(name, kind, count, value_type) \
  struct { int (*type)[kind]; int (*max_entries)[count]; u32 *key; value_type *value; } name SEC(".maps")
// One that the recorder maps into its own memory.
#define SHARED_MAP(name, value_type) \
  struct { int (*type)[MAP_ARRAY]; int (*max_entries)[1]; int (*map_flags)[MAPPABLE]; u32 *key; value_type *value; } \
  name SEC(".maps")

enum { MAPPABLE = 1 << 10 };
enum { MAP_ARRAY = 2, MAP_PERF_EVENTS = 4, MAP_PER_CPU = 6, MAP_OF_MAPS = 12, MAP_RING = 27 };
enum { NO_WAKEUP = 1, FORCE_WAKEUP = 2, CURRENT_CPU = 0xffffffffU };

static void *(*const look_up)(void *map, const void *key) = (void *)1;
static u64 (*const monotonic_ns)(void) = (void *)5;
static u32 (*const current_cpu)(void) = (void *)8;
static long (*const perf_output)(void *context, void *map, u64 flags, void *data, u64 size) = (void *)25;
static long (*const read_user)(void *to, u32 size, const void *from) = (void *)112;
static long (*const read_kernel)(void *to, u32 size, const void *from) = (void *)113;
static long (*const seq_write)(void *file, const void *data, u32 size) = (void *)127;
static void *(*const ring_reserve)(void *ring, u64 size, u64 flags) = (void *)131;
static void (*const ring_submit)(void *record, u64 flags) = (void *)132;
static void (*const ring_discard)(void *record, u64 flags) = (void *)133;
static long (*const task_stack)(void *task, void *to, u32 size, u64 flags) = (void *)141;
static struct task_struct *(*const current_task)(void) = (void *)158;
static struct pt_regs *(*const user_registers)(struct task_struct *task) = (void *)175;

enum { PF_IO_WORKER = 0x10, PF_KTHREAD = 0x200000 };
enum { TASK_INTERRUPTIBLE = 1, TASK_UNINTERRUPTIBLE = 2, TASK_REPORT = 0x7f, TASK_WAKING = 0x200 };
enum { TASK_IDLE = 0x402, TASK_RTLOCK_WAIT = 0x1000, TASK_FROZEN = 0x8000 };
enum { TRACE_FLAG_HARDIRQ = 0x08, TRACE_FLAG_SOFTIRQ = 0x10, SOFTIRQ_OFFSET = 0x100 };
enum { SIGSTOP = 19, SIGTTOU = 22 };
enum { AF_UNIX = 1, AF_INET = 2, AF_INET6 = 10, IPPROTO_TCP = 6, MSG_PEEK = 2 };
enum { S_IFMT = 0170000, S_IFSOCK = 0140000 };
enum { TCP_ESTABLISHED = 1, TCP_SYN_RECV = 3, TCP_LISTEN = 10, ICSK_ACK_TIMER = 2 };
enum cgroup_subsys_id { perf_event_cgrp_id = 1 };

// A name with ___ stands for another layout of the same struct.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#ifdef ARM64
struct pt_regs { u64 regs[31], sp, pc, orig_x0; s32 syscallno; };
struct thread_info { u64 preempt_count; u32 cpu; };
#else
struct pt_regs { u64 r15, r14, r13, r12, bp, bx, r10, dx, di, orig_ax, ip, sp; };
struct thread_info { u32 cpu; };
#endif
struct cpumask { u64 bits[1]; };
struct cfs_rq { void *rq; };
struct sched_entity { struct cfs_rq *cfs_rq; };
struct mm_struct { u64 start_code, end_code, start_stack, arg_start, arg_end; };
struct kernfs_node { u64 id; };
struct cgroup { struct kernfs_node *kn; };
struct cgroup_subsys_state { struct cgroup *cgroup; };
struct css_set { struct cgroup_subsys_state *subsys[1]; };
struct inode { u16 i_mode; u64 i_ino; };
struct file { struct inode *f_inode; void *private_data; };
struct fdtable { u32 max_fds; struct file **fd; };
struct files_struct { struct fdtable *fdt; };
struct task_struct {
  struct thread_info thread_info;
  u32 __state, flags, cpu;
  s32 exit_state, prio, pid, tgid, nr_cpus_allowed, softirq_disable_cnt;
  u64 nvcsw, nivcsw, jobctl;
  char comm[16];
  struct cpumask cpus_mask;
  struct sched_entity se;
  struct mm_struct *mm;
  struct css_set *cgroups;
  struct files_struct *files;
  struct task_struct *real_parent, *group_leader;
};

struct ns_common { u32 inum; };
struct net { struct ns_common ns; };
typedef struct { struct net *net; } possible_net_t;
typedef struct { s32 counter; } atomic_t;
struct in6_addr { u8 bytes[16]; };
struct sock_common {
  u64 skc_addrpair;
  u32 skc_portpair;
  u16 skc_family;
  u8 skc_state;
  possible_net_t skc_net;
  struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};
struct socket { struct file *file; struct sock *sk; };
struct sock {
  struct sock_common __sk_common;
  struct socket *sk_socket;
  u16 sk_type, sk_protocol;
  u32 sk_ack_backlog, sk_max_ack_backlog;
  atomic_t sk_drops;
};
struct sockaddr_un { char sun_path[108]; };
struct unix_address { s32 len; struct sockaddr_un name[]; };
struct unix_sock { struct unix_address *addr; struct sock *peer; };
struct timer_list { void *function; };
struct inet_connection_sock { struct timer_list icsk_delack_timer; struct { u8 pending; } icsk_ack; };
struct sk_buff { u32 len; u8 *data; };

struct gendisk { s32 major, first_minor; };
struct request_queue { struct gendisk *disk; };
struct request { struct request_queue *q; u32 cmd_flags; u64 __sector; };

struct bpf_iter_meta { void *seq; };
struct bpf_iter__task { struct bpf_iter_meta *meta; struct task_struct *task; };

#pragma clang attribute pop

#ifdef ARM64
#define USER_IP(registers) ((registers)->pc)
#define SYSTEM_CALL(registers) ((registers)->syscallno)
#define FIRST_ARGUMENT(registers) ((registers)->orig_x0)
#define THIRD_ARGUMENT(registers) ((registers)->regs[2])
#define FOURTH_ARGUMENT(registers) ((registers)->regs[3])
#define GOROUTINE(registers) ((registers)->regs[28])
enum { SYS_futex = 98, SYS_read = 63, SYS_write = 64, SYS_readv = 65, SYS_writev = 66, SYS_sendfile = 71 };
enum { SYS_accept = 202, SYS_sendto = 206, SYS_recvfrom = 207, SYS_sendmsg = 211 };
enum { SYS_recvmsg = 212, SYS_accept4 = 242, SYS_recvmmsg = 243, SYS_sendmmsg = 269 };
#else
#define USER_IP(registers) ((registers)->ip)
#define SYSTEM_CALL(registers) ((s32)(registers)->orig_ax)
#define FIRST_ARGUMENT(registers) ((registers)->di)
#define THIRD_ARGUMENT(registers) ((registers)->dx)
#define FOURTH_ARGUMENT(registers) ((registers)->r10)
#define GOROUTINE(registers) ((registers)->r14)
enum { SYS_futex = 202, SYS_read = 0, SYS_write = 1, SYS_readv = 19, SYS_writev = 20, SYS_sendfile = 40 };
enum { SYS_accept = 43, SYS_sendto = 44, SYS_recvfrom = 45, SYS_sendmsg = 46 };
enum { SYS_recvmsg = 47, SYS_accept4 = 288, SYS_recvmmsg = 299, SYS_sendmmsg = 307 };
#endif
