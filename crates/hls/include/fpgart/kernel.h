// How the engine enters a library, and how fpgart learns the types of a kernel's parameters.

#ifndef FPGART_KERNEL_H
#define FPGART_KERNEL_H

#include "bounds.h"
#include "thread.h"
#ifdef FPGART_TRACKS
#include "unset.h"
#endif

namespace hls {
template <class T> class burst_maxi;
}

namespace fpgart {

// `kernels.rs` reads these from the library's file.
enum Kind : uint64_t { VALUE, MEMORY, STREAM };
enum Number : uint64_t { OTHER, SIGNED, UNSIGNED, FLOAT };

struct Parameter {
    // The size, the number and the width in bits are those of the value, or of an element.
    uint64_t kind, size, number, width, is_const;
};

template <class T> constexpr Number number(...) {
    if (std::is_floating_point<T>::value) return FLOAT;
    return std::is_integral<T>::value ? std::is_signed<T>::value ? SIGNED : UNSIGNED : std::is_enum<T>::value ? SIGNED : OTHER;
}
// The base of one of AMD's integers has its width and its sign as arguments.
template <template <int, bool> class Base, int WIDTH, bool IS_SIGNED> constexpr Number number_of(Base<WIDTH, IS_SIGNED>*) { return IS_SIGNED ? SIGNED : UNSIGNED; }
template <class T, Number FOUND = number_of((typename T::Base*)nullptr)> constexpr Number number(int) { return FOUND; }

template <class Declared> constexpr Parameter describe(Kind kind) {
    using T = std::remove_cv_t<std::remove_all_extents_t<Declared>>;
    return {kind, std::is_void<T>::value ? 0 : SizeOf<T>::value, number<T>(0), Width<T>::value, std::is_const<Declared>::value};
}

// What a stream carries. hlslib's class has one stream in it and nothing else.
template <class T, class = void> struct Element { using type = void; };
template <class T> struct Element<T, std::enable_if_t<std::is_base_of<Channel, T>::value, decltype(void(sizeof(T)))>> { using type = typename T::value_type; };
template <class T> struct Element<T, std::enable_if_t<sizeof(T) == sizeof(Channel), decltype(void(std::declval<T&>().Pop()))>> {
    using type = decltype(std::declval<T&>().Pop());
};

// `args` has the address of each argument's bytes, and `rings` the number of each stream's ring.
struct Arguments {
    const fpgart_word *args, *rings;
};

template <class T, size_t INDEX, class Carried = typename Element<T>::type> struct Target {
    static constexpr Parameter parameter = describe<Carried>(STREAM);
    // Tasks keep it beyond the end of a launch.
    static T* get(Arguments given) {
        static T stream;
        for (Channel* end : extent(stream).streams()) end->attach(FPGART_AT(fpgart_ring, current->rings) + given.rings[INDEX]);
        return &stream;
    }
};
template <class T, size_t INDEX> struct Target<T, INDEX, void> {
    static constexpr Parameter parameter = describe<T>(MEMORY);
    static T* get(Arguments given) { return *FPGART_AT(T*, given.args[INDEX]); }
};

template <class T, size_t INDEX> struct Pass {
    static constexpr Parameter parameter = describe<T>(VALUE);
    static T get(Arguments given) { return *FPGART_AT(T, given.args[INDEX]); }
};
template <class T, size_t INDEX> struct Pass<T*, INDEX> : Target<T, INDEX> {};
template <class T, size_t INDEX> struct Pass<hls::burst_maxi<T>, INDEX> : Target<T, INDEX> {};
template <class T, size_t INDEX> struct Pass<T&, INDEX> : Target<T, INDEX> {
    static T& get(Arguments given) { return *Target<T, INDEX>::get(given); }
};

// Whether one of AMD's numbers has another size or alignment than on the board, where both are the
// next power of two. That is so for wide ones in the headers of 2019.
template <class Declared> constexpr bool is_unlike_board() {
    using T = std::remove_cv_t<std::remove_all_extents_t<Declared>>;
    size_t bytes = 1;
    while (8 * bytes < Width<T>::value) bytes *= 2;
    return Width<T>::value && (sizeof(T) != bytes || alignof(T) != bytes);
}

// It is never called. Its result has the type of a parameter, or of what that leads to.
template <size_t INDEX, class... A> std::remove_pointer_t<std::decay_t<__type_pack_element<INDEX, A...>>> target(void (*)(A...));

template <size_t...> struct Indices {};
template <size_t COUNT, size_t... REST> struct Below : Below<COUNT - 1, COUNT - 1, REST...> {};
template <size_t... ALL> struct Below<0, ALL...> { using type = Indices<ALL...>; };

template <size_t COUNT> struct Signature {
    // The first has no meaning, since an array cannot be empty.
    Parameter parameters[COUNT + 1];
};

template <class... A, size_t... I> constexpr Signature<sizeof...(A)> signature(void (*)(A...), Indices<I...>) {
    return {{{}, Pass<A, I>::parameter...}};
}
template <class... A> constexpr auto signature(void (*kernel)(A...)) { return signature(kernel, typename Below<sizeof...(A)>::type()); }

template <class... A, size_t... I> void call(void (*kernel)(A...), Arguments given, Indices<I...>) { kernel(Pass<A, I>::get(given)...); }

template <class Body> void enter(fpgart_item* item, unsigned given_mode, Body body) {
    current = item, mode = given_mode;
    try {
        if (item->kernel_number & IS_JOB) {
            Job* const job = FPGART_AT(Job, item->args);
            item->saved = job->task, item->arrays = job->arrays;
            tell(Event::ENTER, job, 0, 0, job->site);
            job->run();
            return tell(Event::END, job);
        }
        share_statics();
        body();
    } catch (...) {
        fail("it has thrown an exception that nothing catches");
    }
}

template <class... A> void enter_kernel(fpgart_item* item, void (*kernel)(A...), const fpgart_word* rings, unsigned given_mode, Site site = Site::here()) {
    enter(item, given_mode, [&] {
        const bool is_autorun = is_free_running = mode & IS_AUTORUN;
        note_buffers(item);
        tell(Event::LAUNCH, nullptr, 0, 0, kernel_site = site);
        do {  // NOLINT(bugprone-infinite-loop): the engine ends a free-running kernel.
            const fpgart_word budget = item->budget, had_moved = item->has_moved;
            item->request = FPGART_PASS, item->has_moved = 0;
            call(kernel, {FPGART_AT(fpgart_word, item->args), rings}, typename Below<sizeof...(A)>::type());
            // A pass that only finds its tasks running need never be made again.
            const bool is_idle = item->request == FPGART_PASS && item->budget == budget && !item->has_moved;
            item->has_moved |= had_moved;
            if (is_autorun && has_tasks && is_idle) fpgart_join(Running());
            fpgart_tick(Running());
        } while (is_autorun);
#ifdef FPGART_TRACKS
        check_buffers();
#endif
    });
}

extern "C" void __cxa_finalize(void*); // NOLINT(bugprone-reserved-identifier)

inline int call_main(int (*function)(), int, char**) { return function(); }
template <class Words> int call_main(int (*function)(int, Words), int count, char** words) { return function(count, const_cast<Words>(words)); }

// The arguments are the count and the words of the command line, and a buffer for the exit status.
template <class Main> void enter_bench(fpgart_item* item, Main function, unsigned given_mode) {
    enter(item, given_mode, [&] {
        const fpgart_word* const args = FPGART_AT(fpgart_word, item->args);
        bench = item;
        **FPGART_AT(int*, args[2]) = call_main(function, *FPGART_AT(int, args[0]), *FPGART_AT(char**, args[1]));
        // The destructors of static streams make requests, which only a fiber can.
        __cxa_finalize(&__dso_handle);
    });
}

} // namespace fpgart

// Takes the place of the C library's function, which would end the host.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" inline __attribute__((noreturn)) void __assert_fail(const char* condition, const char* file, unsigned line, const char*) noexcept {
    char text[1024];
    __builtin_snprintf(text, sizeof text, "assert(%.500s) fails at %.400s:%u", condition, file, line);
    fpgart::fail(text);
}

#endif
