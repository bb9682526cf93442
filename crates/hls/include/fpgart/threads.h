// Channels and tasks for a host or a test bench that an ordinary compiler builds. There is no engine
// there, so they work as in C simulation: a stream has no bound, and a task is a thread.

#ifndef FPGART_THREADS_H
#define FPGART_THREADS_H

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#define FPGART_IS_ONLY_THREAD __libc_single_threaded
#else
#define FPGART_IS_ONLY_THREAD false
#endif

#include "site.h"

namespace fpgart {

[[noreturn]] inline void fail(const char* text) {
    std::fprintf(stderr, "fpgart: %s\n", text);
    std::abort();
}

inline bool is_in_bench() { return true; }

class Channel {
public:
    Channel(size_t element_size, size_t, const char* name, Site) : element_size(element_size), queue(new Queue) {
        if (name) set_name(name);
    }
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;

    ~Channel() {
        std::unique_lock<std::mutex> lock(queue->mutex);
        if (!queue->bytes.empty()) std::fprintf(stderr, "fpgart: stream %s is left with unread elements\n", queue->name.c_str());
        // A task waits on its input for ever, so the queue has to outlive the stream.
        if (!FPGART_IS_ONLY_THREAD) static_cast<void>(queue.release());
    }

    template <bool writes> void move(void* value, size_t size, Site site) {
        Queue& own = locate(true);
        std::unique_lock<std::mutex> lock(own.mutex);
        char* const bytes = static_cast<char*>(value);
        if (writes) {
            own.bytes.insert(own.bytes.end(), bytes, bytes + size);
            return own.has_data.notify_one();
        }
        if (own.bytes.empty() && FPGART_IS_ONLY_THREAD) {
            const std::string what = "stream " + own.name + " is read while empty, in line " + std::to_string(site.line());
            fail((what + ". `fpgart csim` runs the processes of a region together").c_str());
        }
        own.has_data.wait(lock, [&] { return !own.bytes.empty(); });
        const auto end = own.bytes.begin() + static_cast<ptrdiff_t>(size);
        std::copy(own.bytes.begin(), end, bytes);
        own.bytes.erase(own.bytes.begin(), end);
    }

    template <bool writes> bool is_stalled(Site) { return !writes && fill() == 0; }

    size_t fill() {
        Queue& own = locate(false);
        const std::lock_guard<std::mutex> lock(own.mutex);
        return own.bytes.size() / element_size;
    }

    size_t capacity() { return SIZE_MAX; }
    void set_name(const char* text) { queue->name = text; }
    void set_depth(size_t) {}
    void route(Channel* first, size_t count) { targets = first, target_count = count; }

private:
    struct Queue {
        std::mutex mutex;
        std::condition_variable has_data;
        std::deque<char> bytes;
        std::string name = "(no name)";
    };

    Queue& locate(bool advances) {
        if (!targets) return *queue;
        Channel& target = targets[next_target];
        if (advances) next_target = (next_target + 1) % target_count;
        return target.locate(advances);
    }

    size_t element_size, target_count = 0, next_target = 0;
    Channel* targets = nullptr;
    std::unique_ptr<Queue> queue;
};

template <class Body> void run_for_ever(const char*, Body body) {
    std::thread([body]() mutable { for (;;) body(); }).detach();
}

} // namespace fpgart

#endif
