// `hls::burst_maxi`: memory that is read and written in bursts which the design asks for.

#ifndef FPGART_HLS_BURST_MAXI_H
#define FPGART_HLS_BURST_MAXI_H

#include <deque>
#include <memory>

#include "ap_int.h"
#include "hls_stream.h"

namespace hls {

template <class T> class burst_maxi {
public:
    burst_maxi(T* memory) : memory(memory), port(new Port) {}

    void read_request(size_t offset, unsigned length) { read_request_unaligned(offset * sizeof(T), length); }
    void write_request(size_t offset, unsigned length) { write_request_unaligned(offset * sizeof(T), length); }

    // These move elements of another type, which start at any byte.
    template <class Element = T> void read_request_unaligned(size_t byte, unsigned length) { ask(port->reads, byte, length * sizeof(Element)); }
    template <class Element = T> void write_request_unaligned(size_t byte, unsigned length) {
        ask(port->writes, byte, length * sizeof(Element));
        port->responses += length == 0;
    }

    template <class Element = T> Element read() {
        Element value;
        std::memcpy(static_cast<void*>(&value), next(port->reads, sizeof value), sizeof value);
        return value;
    }

    // The type is never deduced, so that a value is converted to the port's.
    template <class Element = T> void write(const typename std::decay<Element>::type& value, ap_int<sizeof(T)> enabled_bytes = -1) {
        const size_t bursts = port->writes.size();
        char* const target = next(port->writes, sizeof value);
        for (size_t byte = 0; byte < sizeof value; byte++) {
            if (enabled_bytes[byte]) target[byte] = reinterpret_cast<const char*>(&value)[byte];
        }
        port->responses += bursts - port->writes.size();
    }

    void write_response() {
        if (port->responses-- == 0) fpgart::fail("an hls::burst_maxi waits for the response to a burst that has not been written");
    }

private:
    struct Burst {
        size_t next, end;
    };

    // Functions take the class by value, and all the copies are one port.
    struct Port {
        std::deque<Burst> reads, writes;
        size_t responses = 0;
    };

    static void ask(std::deque<Burst>& bursts, size_t start, size_t size) {
        if (size) bursts.push_back({start, start + size});
    }

    char* next(std::deque<Burst>& bursts, size_t size) {
        if (bursts.empty() || bursts.front().end - bursts.front().next < size) fpgart::fail("an hls::burst_maxi is read or written with no request");
        const size_t byte = bursts.front().next;
        if ((bursts.front().next += size) == bursts.front().end) bursts.pop_front();
        return (char*)memory + byte;
    }

    T* memory;
    std::shared_ptr<Port> port;
};

} // namespace hls

#endif
