// The requests to block devices that took long enough to explain a wait.
#pragma once
#include "records.h"

enum { REQUESTS = 1 << 15, MINOR_BITS = 20, OPERATION_MASK = 0xff };
#define SLOW_REQUEST_NS 1000000

struct pending { u64 request, queued_at, issued_at; u32 tid; };
MAP(requests, MAP_ARRAY, REQUESTS, struct pending);

struct request_record {
  struct plain head;
  struct common common;
  struct { struct wide sector, queued_ns, served_ns; u32 device, bytes, operation, tid, unused; } fields;
};

INLINE struct pending *pending_of(struct cpu *cpu, u64 *context, u64 *request) {
  *(volatile u64 *)&cpu->scratch = context[0];
  u32 slot = mixed(0, *request = *(volatile u64 *)&cpu->scratch) % REQUESTS;
  return look_up(&requests, &slot);
}

SEC("tp_btf/block_rq_insert") int on_insert(u64 *context) {
  WHILE_ON;
  u64 request;
  struct pending *pending = pending_of(cpu, context, &request);
  if (pending) *pending = (struct pending){request, monotonic_ns(), 0, current_task()->pid};
  return 0;
}

SEC("tp_btf/block_rq_issue") int on_issue(u64 *context) {
  WHILE_ON;
  u64 request, now = monotonic_ns();
  struct pending *pending = pending_of(cpu, context, &request);
  if (!pending) return 0;
  if (pending->request != request) *pending = (struct pending){request, now, 0, current_task()->pid};
  pending->issued_at = now;
  return 0;
}

// One that was merged into another never completes, and its address is used again.
SEC("tp_btf/block_rq_merge") int on_merge(u64 *context) {
  WHILE_ON;
  u64 request;
  struct pending *pending = pending_of(cpu, context, &request);
  if (pending && pending->request == request) pending->request = 0;
  return 0;
}

SEC("tp_btf/block_rq_complete") int on_complete(u64 *context) {
  WHILE_ON;
  u64 address, now = monotonic_ns();
  struct pending *pending = pending_of(cpu, context, &address);
  if (!pending || pending->request != address || !pending->issued_at) return 0;
  pending->request = 0;
  if (now - pending->queued_at < SLOW_REQUEST_NS) return 0;
  struct task_struct *task = current_task();
  struct request *request = (void *)context[0];
  struct request_record *record = BEGIN_TRACE(struct request_record, SLOW_REQUEST, task, now);
  record->fields.sector = wide(request->__sector), record->fields.bytes = context[2];
  record->fields.queued_ns = wide(pending->issued_at - pending->queued_at);
  record->fields.served_ns = wide(now - pending->issued_at);
  record->fields.device = request->q->disk->major << MINOR_BITS | request->q->disk->first_minor;
  record->fields.operation = request->cmd_flags & OPERATION_MASK;
  record->fields.tid = pending->tid, record->fields.unused = 0;
  return submit(cpu, record);
}
