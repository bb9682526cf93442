// The checks that are always on; see `guards.rs`. Each takes a pointer, and gives one that is safe.

// pocl 7 deletes a branch that cannot return, and the kernel would then pass.
#define __builtin_trap __builtin_debugtrap

#define FPGART_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define FPGART_REGIONS FPGART_AT(const fpgart_region, FPGART_ORIGINAL(fpgart)->regions)

// The fallback fails the launch, or gives the address of something harmless to use instead. It is
// `const` so that a loop can keep its values in registers, and so that a dead access is dropped.
static __attribute__((noinline, cold, const, unused))
size_t fpgart_stray(size_t original, uint request, uint site, size_t address, size_t size, size_t start, size_t room) {
    ulong rest[] = {size, start, room};
    fpgart_item* item = FPGART_AT(fpgart_item, original);
    item->extra[0] = (size_t)rest;
    fpgart_ask_here(item, request, address, site);
    return item->subject;
}

#define FPGART_STRAY(site, size, start, room) \
    ((__typeof__(fpgart_pointer))fpgart_stray(fpgart->original, fpgart_Stray, site, (size_t)fpgart_pointer, size, start, room))

// The region that holds an address. Constant memory that is in none is one of the program's tables.
FPGART_INLINE fpgart_region fpgart_region_of(fpgart_item* item, size_t address, bool is_constant) {
    const fpgart_region* regions = FPGART_AT(const fpgart_region, item->regions);
    for (uint i = 0; i < item->region_count; i++)
        if (address - regions[i].start < regions[i].size) return regions[i];
    return (fpgart_region){0, is_constant ? (size_t)-1 : 0};
}
#define FPGART_REGION_OF(pointer, is_constant) fpgart_region_of(FPGART_ORIGINAL(fpgart), (size_t)(pointer), is_constant)

// All but the subtraction and the comparison is the same in each pass of a loop.
#define FPGART_IN_REGION(site, region, count, ...) ({ \
    __auto_type fpgart_pointer = (__VA_ARGS__); \
    const fpgart_region fpgart_within = region; \
    const size_t fpgart_size = count * sizeof *fpgart_pointer; \
    const size_t fpgart_limit = (fpgart_within.size > fpgart_size - 1 ? fpgart_within.size : fpgart_size - 1) - (fpgart_size - 1); \
    FPGART_UNLIKELY((size_t)fpgart_pointer - (size_t)fpgart_within.start >= fpgart_limit) \
        ? FPGART_STRAY(site, fpgart_size, fpgart_within.start, fpgart_within.size) : fpgart_pointer; })
#define FPGART_IN_ANY_REGION(site, is_constant, count, ...) \
    FPGART_IN_REGION(site, FPGART_REGION_OF(fpgart_pointer, is_constant), count, __VA_ARGS__)

// What a read outside an on-chip array gives.
static __constant uchar fpgart_junk[128] __attribute__((aligned(128), unused)) = {[0 ... 127] = FPGART_UNSET_BYTE};
#define FPGART_OFF_CHIP(site, writes, size, start, room) \
    (writes || size > sizeof fpgart_junk ? FPGART_STRAY(site, size, start, room) : (__typeof__(fpgart_pointer))(size_t)fpgart_junk)

// Each subscript is compared first, which the compiler can often fold or move out of a loop. An
// index past the end of a row is left alone while it stays in the variable, as it is on a chip.
#define FPGART_IN_VARIABLE(site, writes, ...) ({ \
    bool fpgart_is_outside = false; \
    size_t fpgart_start, fpgart_room; \
    __auto_type fpgart_pointer = (__VA_ARGS__); \
    FPGART_UNLIKELY(fpgart_is_outside) && (size_t)fpgart_pointer - fpgart_start > fpgart_room - sizeof *fpgart_pointer \
        ? FPGART_OFF_CHIP(site, writes, sizeof *fpgart_pointer, fpgart_start, fpgart_room) : fpgart_pointer; })
#define FPGART_VARIABLE(variable) (*(fpgart_start = (size_t)&variable, fpgart_room = sizeof variable, &variable))
#define FPGART_SUBSCRIPT(bound, ...) ({ \
    __auto_type fpgart_subscript = (__VA_ARGS__); \
    fpgart_is_outside |= (ulong)fpgart_subscript >= bound; \
    fpgart_subscript; })

// The compiler knows what a private pointer leads to, once its function is inlined.
#define FPGART_IN_OBJECT(site, writes, count, ...) ({ \
    __auto_type fpgart_pointer = (__VA_ARGS__); \
    FPGART_UNLIKELY(__builtin_dynamic_object_size((const void*)fpgart_pointer, 0) < count * sizeof *fpgart_pointer) \
        ? FPGART_OFF_CHIP(site, writes, count * sizeof *fpgart_pointer, 0, 0) : fpgart_pointer; })

#define FPGART_OFFSET(stride, offset, ...) ((__VA_ARGS__) + (size_t)offset * stride)
#define FPGART_UNALIGNED(...) ({ \
    __auto_type fpgart_aligned = (__VA_ARGS__); \
    typedef __typeof__(*fpgart_aligned) __attribute__((aligned(1))) fpgart_unaligned; \
    (fpgart_unaligned*)fpgart_aligned; })

#define FPGART_DIVISOR(site, reduce, ...) ({ \
    __auto_type fpgart_divisor = (__VA_ARGS__); \
    if (FPGART_UNLIKELY(reduce(!fpgart_divisor))) fpgart_divisor = fpgart_stray(fpgart->original, fpgart_DivideByZero, site, 0, 0, 0, 0); \
    fpgart_divisor; })

#define FPGART_COPY_ELEMENT(to, from) \
    (fpgart_site < 0 ? (void)(*to = *from) : (void)(*FPGART_IN_ANY_REGION(fpgart_site, false, 1, to) = *FPGART_IN_ANY_REGION(fpgart_site + 1, false, 1, from)))
enum { fpgart_site = -1 };

// Shift registers; see `shifts.rs`.
#define FPGART_WINDOW(number, array) \
    __typeof__(array) fpgart_room_##number[2], *fpgart_window_##number = fpgart_room_##number; \
    __builtin_memcpy((__private void*)fpgart_window_##number, (__private void*)&array, sizeof array)

// Gives the elements from `first` to before `end` the values of those `distance` further on. To
// move the window does that for all of them, so the others are then put back.
FPGART_INLINE char* fpgart_shift_window(char* window, char* room, long size, long first, long end, long distance) {
    if (FPGART_UNLIKELY((size_t)(window + distance - room) > size)) {
        char* other_end = distance > 0 ? room : room + size;
        __builtin_memmove(other_end, window, size);
        window = other_end;
    }
    if (distance > 0) __builtin_memmove(window + distance + end, window + end, size - end);
    __builtin_memmove(window + distance, window, first);
    if (distance < 0) __builtin_memmove(window + distance + end, window + end, size - end);
    return window + distance;
}
#define FPGART_SHIFT(number, first, end, distance) { \
    const long fpgart_each = sizeof **fpgart_window_##number; \
    fpgart_window_##number = (__typeof__(fpgart_window_##number))fpgart_shift_window((char*)fpgart_window_##number, \
        (char*)fpgart_room_##number, sizeof *fpgart_window_##number, first * fpgart_each, end * fpgart_each, distance * fpgart_each); }
