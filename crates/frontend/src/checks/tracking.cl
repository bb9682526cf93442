// The exact checks; see `tracking/mod.rs`. The fallback's `checks/exact/memory.rs` has the other side of this
// struct and of the two constants.

struct fpgart_access {
    ulong address, size;
    // The variable or the pointer that the address was computed from, and a variable's size.
    ulong start, room;
    // The site of a subscript that is past its bound, counted from 1, and its value.
    ulong outside, index;
    ulong address_origin, origin;
    // What is copied, whose bytes each have an origin of their own.
    ulong source;
    // The fallback keeps a sum of the earlier bytes here, to see whether a store changes them.
    ulong earlier;
};

// It becomes an origin at the first read, so that a finding can name that read.
#define FPGART_NEVER_SET 1UL
#define FPGART_SITE_SHIFT 44

#define FPGART_TELL(request, site, about) (fpgart_ask(fpgart, fpgart_##request, (size_t)(about), site), fpgart->subject)
#define FPGART_MERGE(into, origin) fpgart_merge(&(into), origin)
FPGART_INLINE void fpgart_merge(ulong* into, ulong origin) { *into = *into ? *into : origin; }
#define FPGART_ORIGIN_OF(site, twin) (twin == FPGART_NEVER_SET ? (site + 1UL) << FPGART_SITE_SHIFT : twin)

// A call passes the address of the caller's origin, and then the origin of each argument.
#define FPGART_MORE_PARAMETERS , ulong* fpgart_given
#define FPGART_MORE_ARGUMENTS , fpgart_passed
#define FPGART_NO_MORE_ARGUMENTS , 0
#define FPGART_CALL(count, ...) ({ ulong fpgart_passed[count] = {(size_t)fpgart_origin}; __VA_ARGS__; })
#define FPGART_GIVEN(position) (fpgart_given ? fpgart_given[position] : 0)
#define FPGART_ORIGINS \
    ulong fpgart_unused = 0, fpgart_source = 0, *fpgart_origin = &fpgart_unused; \
    ulong* fpgart_result = fpgart_given ? FPGART_AT(ulong, fpgart_given[0]) : &fpgart_unused;

#define FPGART_INTO(origin, ...) ({ ulong* fpgart_origin = origin; __VA_ARGS__; })
#define FPGART_APART(...) ({ ulong fpgart_own = 0; FPGART_INTO(&fpgart_own, __VA_ARGS__); })
#define FPGART_SET(twin, earlier, ...) ({ \
    ulong fpgart_own = earlier; \
    __auto_type fpgart_value = FPGART_INTO(&fpgart_own, __VA_ARGS__); \
    FPGART_MERGE(*fpgart_origin, twin = fpgart_own); \
    fpgart_value; })
#define FPGART_USE(site, ...) ({ \
    ulong fpgart_own = 0; \
    __auto_type fpgart_value = FPGART_INTO(&fpgart_own, __VA_ARGS__); \
    if (FPGART_UNLIKELY(fpgart_own)) fpgart->extra[0] = fpgart_own, FPGART_TELL(Use, site, 0); \
    fpgart_value; })

// An operator whose result one operand can decide alone. Then only `rule` gives it an origin.
#define FPGART_DECIDED(is_decided, rule, ...) ({ \
    ulong fpgart_passed[3] = {0}; \
    __auto_type fpgart_value = (__VA_ARGS__); \
    const ulong fpgart_left = fpgart_passed[1], fpgart_right = fpgart_passed[2]; \
    FPGART_MERGE(*fpgart_origin, is_decided ? rule : fpgart_left ? fpgart_left : fpgart_right); \
    fpgart_value; })
#define FPGART_AND(...) FPGART_DECIDED(!fpgart_value, fpgart_right, __VA_ARGS__)
#define FPGART_OR(...) FPGART_DECIDED(fpgart_value, fpgart_right, __VA_ARGS__)
#define FPGART_PRODUCT(...) FPGART_DECIDED(fpgart_value == 0, (fpgart_left ? fpgart_right : 0), __VA_ARGS__)
#define FPGART_EITHER(...) FPGART_DECIDED(true, (fpgart_left ? fpgart_right : 0), __VA_ARGS__)

// These three stand inside an address, and fill in the access that it is for.
#define FPGART_ROOT(variable) (*(fpgart_access.start = (size_t)&variable, fpgart_access.room = sizeof variable, &variable))
#define FPGART_BASE(...) ({ __auto_type fpgart_base = (__VA_ARGS__); fpgart_access.start = (size_t)fpgart_base; fpgart_base; })
#define FPGART_INDEX(site, bound, ...) ({ \
    __auto_type fpgart_subscript = (__VA_ARGS__); \
    if (FPGART_UNLIKELY((ulong)fpgart_subscript >= bound)) fpgart_access.outside = site + 1, fpgart_access.index = fpgart_subscript; \
    fpgart_subscript; })

// The fallback puts another address in the place of one that is out of bounds.
#define FPGART_ADDRESS(request, site, count, ...) ({ \
    __auto_type fpgart_pointer = FPGART_INTO(&fpgart_access.address_origin, __VA_ARGS__); \
    fpgart_access.address = (size_t)fpgart_pointer; \
    fpgart_access.size = count * sizeof *fpgart_pointer; \
    FPGART_TELL(request, site, &fpgart_access); \
    (__typeof__(fpgart_pointer))(size_t)fpgart_access.address; })
#define FPGART_ACCESS struct fpgart_access fpgart_access = {0}

#define FPGART_LOAD(site, is_copied, count, ...) ({ \
    FPGART_ACCESS; \
    __auto_type fpgart_checked = FPGART_ADDRESS(Load, site, count, __VA_ARGS__); \
    FPGART_MERGE(*fpgart_origin, fpgart_access.origin); \
    if (is_copied) fpgart_source = fpgart_access.source; \
    fpgart_checked; })
#define FPGART_TARGET(site, ...) FPGART_ADDRESS(Store, site, 1, __VA_ARGS__)
#define FPGART_STORE(site, copies, ...) ({ \
    FPGART_ACCESS; \
    __auto_type fpgart_value = FPGART_INTO(&fpgart_access.origin, __VA_ARGS__); \
    if (copies) fpgart_access.source = fpgart_source; \
    FPGART_TELL(Stored, site, &fpgart_access); \
    FPGART_MERGE(*fpgart_origin, fpgart_access.origin); \
    fpgart_value; })
// A built-in function is about to write there. With `is_given`, it writes an earlier argument.
#define FPGART_PASSED(site, is_given, count, ...) ({ \
    FPGART_ACCESS; \
    if (is_given) fpgart_access.origin = *fpgart_origin; \
    __auto_type fpgart_checked = FPGART_ADDRESS(Passed, site, count, __VA_ARGS__); \
    FPGART_MERGE(*fpgart_origin, fpgart_access.origin); \
    fpgart_checked; })
#define FPGART_DECLARE(site, variable, first_origin, copies) ({ \
    struct fpgart_access fpgart_access = { \
        .address = (size_t)&variable, .size = sizeof variable, .origin = first_origin, .source = copies ? fpgart_source : 0}; \
    FPGART_TELL(Declare, site, &fpgart_access); })
// Gives `count` elements from `first` on the values and origins of those `distance` further on.
#define FPGART_MOVE(site, array, first, count, distance) { \
    struct fpgart_access fpgart_access = { \
        .address = (size_t)&array[first], .size = count * sizeof *array, .source = (size_t)&array[first + distance]}; \
    __builtin_memmove((char*)&array[first], (char*)&array[first + distance], fpgart_access.size); \
    FPGART_TELL(Declare, site, &fpgart_access); }

// A kernel that is not checked has no origins, so this declares those that it needs.
#undef FPGART_COPY_ELEMENT
#define FPGART_COPY_ELEMENT(to, from) if (fpgart_site < 0) *to = *from; else { \
    ulong fpgart_own = 0, fpgart_source = 0, *fpgart_origin = &fpgart_own; \
    FPGART_STORE(fpgart_site, false, \
        *FPGART_TARGET(fpgart_site, FPGART_BASE(to)) = *FPGART_LOAD(fpgart_site + 1, false, 1, FPGART_BASE(from))); }

#define FPGART_BARRIER_AT(site, ...) ({ \
    const ulong fpgart_phase = FPGART_TELL(Arrive, site, 0); \
    __VA_ARGS__; \
    (void)FPGART_TELL(Depart, site, fpgart_phase); })

// An element's origin goes through its channel beside it. The fallback is told before a write, since
// the reader may run before the writer does again.
#define FPGART_BEFORE_VALUE ulong fpgart_own = 0, *fpgart_origin = &fpgart_own;
#define FPGART_SENDING(ring) (fpgart->extra[0] = fpgart_own, fpgart->extra[1] = ring->depth, FPGART_TELL(Send, 0, ring));
#define FPGART_NOT_SENT(ring) FPGART_TELL(Unsend, 0, ring);
#define FPGART_RECEIVED(ring) FPGART_MERGE(*fpgart_origin, FPGART_TELL(Receive, 0, ring));

// Both stand before a statement, and need nothing after it.
#define FPGART_LOOP(site) \
    for (bool fpgart_is_open = (FPGART_TELL(EnterLoop, site, 0), true); fpgart_is_open; \
         fpgart_is_open = (FPGART_TELL(LeaveLoop, site, 0), false))
#define FPGART_NEXT_PASS(site) if (FPGART_TELL(NextPass, site, 0), false); else
