// Wires with a handshake, which C simulation treats as streams.

#ifndef X_HLS_DIRECTIO_SIM_H
#define X_HLS_DIRECTIO_SIM_H

#include "hls_stream.h"

namespace hls {

template <class T, int Mode = 0> struct directio : stream<T> {
    using stream<T>::stream;
    bool valid(fpgart::Site site = fpgart::Site::here()) const { return !this->empty(site); }
    bool ready(fpgart::Site site = fpgart::Site::here()) const { return !this->full(site); }
};

template <class T> using ap_hs = directio<T, 0>;
template <class T> using ap_vld = directio<T, 1>;
template <class T> using ap_ack = directio<T, 2>;
template <class T> using ap_none = directio<T, 3>;

} // namespace hls

#endif
