// `hls::task`: a function that is called again and again, for as long as the design is loaded.

#ifndef X_HLS_TASK_H
#define X_HLS_TASK_H

#include <initializer_list>
#include <type_traits>

#include "hls_directio.h"
#include "hls_streamofblocks.h"

// In a kernel, `statics.rs` gives each task its own copy of such a variable.
#define hls_thread_local thread_local
#define HLS_TASK hls_thread_local hls::task
#define HLS_TASK_STREAM hls_thread_local hls::stream
#define HLS_TASK_STREAM_OF_BLOCKS hls_thread_local hls::stream_of_blocks
#define HLS_TASK_MERGE hls_thread_local hls::merge
#define HLS_TASK_SPLIT hls_thread_local hls::split

namespace fpgart {

// A task keeps a copy of what can be copied, and the address of a stream or an array.
template <class T, bool = std::is_copy_constructible<T>::value> struct Kept {
    T value;
    explicit Kept(const T& value) : value(value) {}
    T& get() { return value; }
};
template <class T> struct Kept<T, false> {
    T* value;
    explicit Kept(T& object) : value(&object) {}
    T& get() { return *value; }
};

template <class T> std::string bytes_of(const Kept<T>& kept) {
    // A larger class may have padding, which differs though the values are the same.
    const size_t size = sizeof kept.value <= sizeof(uint64_t) ? sizeof kept.value : 0;
    return {reinterpret_cast<const char*>(&kept.value), size};
}

} // namespace fpgart

namespace hls {

class task {
public:
    task() = default;
    task(const task&) = delete;
    template <class Function, class... Args> task(Function function, Args&&... args) { (*this)(function, args...); }

    // Its streams would go with it, and there is no way to stop it.
    ~task() {
        if (has_started && !fpgart::is_in_bench()) fpgart::fail("an hls::task outlives its variable; declare that and its streams hls_thread_local");
    }

    template <class Function, class... Args> void operator()(Function function, Args&&... args) {
        start(function, fpgart::Kept<typename std::remove_reference<Args>::type>(args)...);
    }

    void set_name(const char* text) { name = text; }

private:
    template <class Function, class... T> void start(Function function, fpgart::Kept<T>... args) {
        std::string given;
        for (const std::string& bytes : {std::string(), fpgart::bytes_of(args)...}) given += bytes;
        if (has_started) {
            if (given != first_given) fpgart::fail("an hls::task is given other arguments than in the first call, which it would not see");
            return;
        }
        has_started = true, first_given = given;
        fpgart::run_for_ever(name, [=]() mutable { function(args.get()...); });
    }

    const char* name = "task";
    bool has_started = false;
    std::string first_given;
};

// A test bench's way to call a kernel that restarts by itself.
struct autorestart {
    template <class Function, class... Args> autorestart(int count, Function function, Args&&... args) {
        for (int pass = 0; pass < count; pass++) function(args...);
    }
};

} // namespace hls

#endif
