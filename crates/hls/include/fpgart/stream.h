// The class `hls::stream`, on the engine or on threads.

#ifndef FPGART_STREAM_H
#define FPGART_STREAM_H

#ifndef FPGART_ENGINE_H
#include "threads.h"
#endif

namespace hls {

template <class T, int Depth = 0> class stream;

template <class T> class stream<T, 0> : public fpgart::Channel {
    using Site = fpgart::Site;

    // An operator cannot have a default argument, but the conversion of its operand can.
    struct Operand {
        stream& own;
        Site site;
        Operand(stream& own, Site site = Site::here()) : own(own), site(site) {}
    };

protected:
    stream(size_t depth, const char* name, Site site) : Channel(sizeof(T), depth, name, site) {}

public:
    using value_type = T;

    stream(Site site = Site::here()) : stream(0, nullptr, site) {}
    stream(const char* name, Site site = Site::here()) : stream(0, name, site) {}

    bool empty(Site site = Site::here()) const { return const_cast<stream*>(this)->template is_stalled<false>(site); }
    bool full(Site site = Site::here()) const { return const_cast<stream*>(this)->template is_stalled<true>(site); }
    size_t size() const { return const_cast<stream*>(this)->fill(); }

    __attribute__((always_inline)) void write(const T& value, Site site = Site::here()) {
#ifdef FPGART_TRACKS
        // The other end may make the move, and must not seem to be the one that reads a buffer.
        alignas(T) char bytes[sizeof(T)];
        move<true>(__builtin_memcpy(bytes, (const void*)__builtin_addressof(value), sizeof(T)), sizeof(T), site);
#else
        move<true>((void*)__builtin_addressof(value), sizeof(T), site);
#endif
    }

    // The other end may make the move while this one waits, so it goes through a variable of its own.
    __attribute__((always_inline)) T read(Site site = Site::here()) {
        T value;
        move<false>((void*)__builtin_addressof(value), sizeof(T), site);
        return value;
    }

    __attribute__((always_inline)) void read(T& value, Site site = Site::here()) { value = read(site); }
    bool read_nb(T& value, Site site = Site::here()) { return !empty(site) && (read(value, site), true); }
    bool write_nb(const T& value, Site site = Site::here()) { return !full(site) && (write(value, site), true); }
    bool read_dep(T& value, bool flag, Site site = Site::here()) { return read(value, site), flag; }
    bool write_dep(const T& value, bool flag, Site site = Site::here()) { return write(value, site), flag; }

    friend __attribute__((always_inline)) void operator>>(Operand from, T& value) { from.own.read(value, from.site); }
    friend __attribute__((always_inline)) void operator<<(Operand to, const T& value) { to.own.write(value, to.site); }
};

template <class T, int Depth> class stream : public stream<T, 0> {
public:
    stream(const char* name = nullptr, fpgart::Site site = fpgart::Site::here()) : stream<T, 0>(Depth, name, site) {}
};

} // namespace hls

#endif
