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

    void read_request(size_t offset, unsigned length) { port->reads.push_back({offset, offset + length}); }
    void write_request(size_t offset, unsigned length) { port->writes.push_back({offset, offset + length}); }
    T read() { return next(port->reads); }

    void write(const T& value, ap_int<sizeof(T)> enabled_bytes = -1) {
        const size_t bursts = port->writes.size();
        char* const target = reinterpret_cast<char*>(&next(port->writes));
        for (size_t byte = 0; byte < sizeof(T); byte++) {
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

    T& next(std::deque<Burst>& bursts) {
        if (bursts.empty() || bursts.front().next == bursts.front().end) fpgart::fail("an hls::burst_maxi is read or written with no request");
        const size_t offset = bursts.front().next++;
        if (offset + 1 == bursts.front().end) bursts.pop_front();
        return memory[offset];
    }

    T* memory;
    std::shared_ptr<Port> port;
};

} // namespace hls

#endif
