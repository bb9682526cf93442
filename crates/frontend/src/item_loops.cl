// The rounds in which one call runs a whole group; see `item_loops.rs`.

#define FPGART_RESUME_POINT(offset) (*FPGART_AT(uint, fpgart->saved + offset))
#define FPGART_WAITS(flag) fpgart->is_waiting = flag;
#define FPGART_CHECK_ROOM(variable, room) \
    _Static_assert(sizeof variable <= room, "fpgart cannot keep this variable across a barrier");
#define FPGART_SAVE(variable, offset, room) FPGART_CHECK_ROOM(variable, room) \
    __builtin_memcpy(FPGART_AT(__private char, fpgart->saved + offset), (__private void*)&variable, sizeof variable);
#define FPGART_RESTORE(variable, offset, room) \
    __builtin_memcpy((__private void*)&variable, FPGART_AT(__private char, fpgart->saved + offset), sizeof variable);
#define FPGART_KEEP_ARGUMENT(name) __auto_type fpgart_given_##name = name;
#define FPGART_RESET_ARGUMENT(name) \
    __builtin_memcpy((__private void*)&name, (__private void*)&fpgart_given_##name, sizeof name);
#define FPGART_RETURN_ANY(type) { \
    type fpgart_any; \
    __builtin_memset((__private void*)&fpgart_any, 0, sizeof fpgart_any); \
    return fpgart_any; }

#define FPGART_ALIGNMENT ((size_t)128)
#define FPGART_IN_AREA(offset) FPGART_AT(__private void, fpgart->saved + offset)
#define FPGART_SAVE_MOVED(pointer, offset, room) FPGART_CHECK_ROOM(*pointer, room)
#define FPGART_RESTORE_MOVED(pointer, offset, room) pointer = FPGART_IN_AREA(offset);

#define FPGART_THREE(query) { query(0), query(1), query(2) }
// For a kernel that pocl must launch itself. Its first work-item runs them all.
#define FPGART_FIRST_ITEM \
    if (get_local_id(0) | get_local_id(1) | get_local_id(2)) return; \
    fpgart_item fpgart_own = { \
        .dimensions = get_work_dim(), .group_id = FPGART_THREE(get_group_id), .groups = FPGART_THREE(get_num_groups), \
        .local_size = FPGART_THREE(get_local_size), .offset = FPGART_THREE(get_global_offset) };

// Only outside the kernel itself, in which pocl takes any `alloca` for one of a single byte.
#define FPGART_ALLOCATE_ON_STACK(size) \
    (((size_t)__builtin_alloca((size) + FPGART_ALIGNMENT) + FPGART_ALIGNMENT) & -FPGART_ALIGNMENT)
#define FPGART_GROUP_LOCAL(number, size) \
    (fpgart_locals[number] ? fpgart_locals[number] : (fpgart_locals[number] = FPGART_ALLOCATE_ON_STACK(size)))

// The item is copied so that the compiler can keep it in registers.
#define FPGART_GROUP_START(bytes, locals) \
    fpgart_item fpgart_own = *fpgart; \
    fpgart = &fpgart_own; \
    const size_t fpgart_bytes = bytes, fpgart_areas = \
        FPGART_ALLOCATE_ON_STACK(bytes * fpgart->local_size[0] * fpgart->local_size[1] * fpgart->local_size[2]); \
    size_t fpgart_locals[locals + 1] = {0}; \
    bool fpgart_is_resuming = false, fpgart_any_waits = false; \
    fpgart->saved = fpgart_areas;

// With no barrier there is one round, in plain loops that the compiler can vectorize.
#define FPGART_EACH_ID(d) for (fpgart->local_id[d] = 0; fpgart->local_id[d] < fpgart->local_size[d]; fpgart->local_id[d]++)
#define FPGART_EACH_ITEM FPGART_EACH_ID(2) FPGART_EACH_ID(1) FPGART_EACH_ID(0)

#define FPGART_ITEM_START fpgart_start_item: fpgart->is_waiting = fpgart_is_resuming;
#define FPGART_ITEM_HAS_ENDED fpgart->is_waiting = false; goto fpgart_next_item;

// An item that has ended has the resume point 0. The group ends with a round in which none waits.
#define FPGART_ITEM_END(point) \
    fpgart_next_item: \
    if (fpgart->is_waiting) fpgart_any_waits = true; else FPGART_RESUME_POINT(point) = 0; \
    fpgart->saved += fpgart_bytes; \
    if (++fpgart->local_id[0] < fpgart->local_size[0]) goto fpgart_start_item; \
    fpgart->local_id[0] = 0; \
    if (++fpgart->local_id[1] < fpgart->local_size[1]) goto fpgart_start_item; \
    fpgart->local_id[1] = 0; \
    if (++fpgart->local_id[2] < fpgart->local_size[2]) goto fpgart_start_item; \
    fpgart->local_id[2] = 0; \
    if (!fpgart_any_waits) return; \
    fpgart_any_waits = false; \
    fpgart_is_resuming = true; \
    fpgart->saved = fpgart_areas; \
    goto fpgart_start_item;
