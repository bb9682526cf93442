// OpenCL C's calls on the work-item, for kernels that do not get theirs from pocl.

#define FPGART_ORIGINAL(item) FPGART_AT(fpgart_item, (item)->original)

#define FPGART_QUERY(name, outside, answer) \
    FPGART_INLINE size_t fpgart_##name(fpgart_item* item, uint d) { return d < 3 ? answer : outside; }
FPGART_QUERY(get_local_id, 0, item->local_id[d])
FPGART_QUERY(get_group_id, 0, item->group_id[d])
FPGART_QUERY(get_compute_id, 0, item->compute_id[d])
FPGART_QUERY(get_global_offset, 0, item->offset[d])
FPGART_QUERY(get_global_id, 0, item->offset[d] + item->group_id[d] * item->local_size[d] + item->local_id[d])
FPGART_QUERY(get_local_size, 1, item->local_size[d])
FPGART_QUERY(get_num_groups, 1, item->groups[d])
FPGART_QUERY(get_global_size, 1, item->groups[d] * item->local_size[d])

FPGART_INLINE uint fpgart_get_work_dim(fpgart_item* item) { return item->dimensions; }

FPGART_INLINE size_t fpgart_get_local_linear_id(fpgart_item* item) {
    return (item->local_id[2] * item->local_size[1] + item->local_id[1]) * item->local_size[0] + item->local_id[0];
}

// The first work-item makes the whole copy, and the wait holds the others until it has.
#define FPGART_COPY(item, to, to_stride, from, from_stride, count, event) ({ \
    __auto_type fpgart_to = to; \
    __auto_type fpgart_from = from; \
    size_t fpgart_count = fpgart_get_local_linear_id(item) ? 0 : count; \
    for (size_t fpgart_i = 0; fpgart_i < fpgart_count; fpgart_i++) \
        FPGART_COPY_ELEMENT((fpgart_to + fpgart_i * to_stride), (fpgart_from + fpgart_i * from_stride)); \
    event_t fpgart_event = event; \
    fpgart_event; })
FPGART_INLINE __attribute__((overloadable)) size_t fpgart_stride(const volatile local void* side, size_t stride) { return 1; }
FPGART_INLINE __attribute__((overloadable)) size_t fpgart_stride(const volatile global void* side, size_t stride) { return stride; }
#define fpgart_async_work_group_copy(item, to, from, count, event) FPGART_COPY(item, (to), 1, (from), 1, (count), event)
#define fpgart_async_work_group_strided_copy(item, to, from, count, stride, event) \
    FPGART_COPY(item, (to), fpgart_stride(fpgart_to, stride), (from), fpgart_stride(fpgart_from, stride), (count), event)

FPGART_INLINE size_t fpgart_local(fpgart_item* copy, uint number, size_t size) {
    fpgart_item* item = FPGART_ORIGINAL(copy);
    if (!FPGART_AT(ulong, item->locals)[number]) fpgart_ask(item, FPGART_ALLOCATE, size, number);
    return FPGART_AT(ulong, item->locals)[number];
}

// The condition promotes a value as a variadic call would.
#define fpgart_print_value(value) ({ \
    __auto_type fpgart_given = value; \
    __auto_type fpgart_promoted = 1 ? fpgart_given : (char)0; \
    fpgart_ask(FPGART_ORIGINAL(fpgart), FPGART_PRINT_VALUE, (size_t)&fpgart_promoted, sizeof fpgart_promoted); })
#define fpgart_print(count, format) ({ fpgart_ask(FPGART_ORIGINAL(fpgart), FPGART_PRINT, (size_t)format, count); 0; })
