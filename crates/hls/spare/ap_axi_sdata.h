// A transfer of an AXI stream, with its side channels.

#ifndef FPGART_AP_AXI_SDATA_H
#define FPGART_AP_AXI_SDATA_H

#include <type_traits>

#include "ap_int.h"
#include "hls_stream.h"

#define AXIS_ENABLE_DATA 0x01
#define AXIS_ENABLE_DEST 0x02
#define AXIS_ENABLE_ID 0x04
#define AXIS_ENABLE_KEEP 0x08
#define AXIS_ENABLE_LAST 0x10
#define AXIS_ENABLE_STRB 0x20
#define AXIS_ENABLE_USER 0x40
#define AXIS_ENABLE_ALL 0x7f
#define AXIS_DISABLE_ALL 0

namespace fpgart {
template <class T, class = void> struct BytesOnWire : std::integral_constant<int, sizeof(T)> {};
template <class T> struct BytesOnWire<T, typename std::enable_if<(T::width > 0)>::type> : std::integral_constant<int, (T::width + 7) / 8> {};
constexpr unsigned USUAL_SIGNALS = AXIS_ENABLE_KEEP | AXIS_ENABLE_LAST | AXIS_ENABLE_STRB;
} // namespace fpgart

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FPGART_SIGNAL(Type, name)              \
    Type name;                                 \
    Type get_##name() const { return name; }   \
    void set_##name(const Type& value) { name = value; }
// NOLINTEND(bugprone-macro-parentheses)

namespace hls {

// It has all the signals. One that is not enabled has one bit.
template <class T, size_t USER = 0, size_t ID = 0, size_t DEST = 0, unsigned SIGNALS = fpgart::USUAL_SIGNALS, bool IS_STRICT = false> struct axis {
    FPGART_SIGNAL(T, data)
    FPGART_SIGNAL(ap_uint<fpgart::BytesOnWire<T>::value>, keep)
    FPGART_SIGNAL(ap_uint<fpgart::BytesOnWire<T>::value>, strb)
    FPGART_SIGNAL(ap_uint<USER + !USER>, user)
    FPGART_SIGNAL(ap_uint<1>, last)
    FPGART_SIGNAL(ap_uint<ID + !ID>, id)
    FPGART_SIGNAL(ap_uint<DEST + !DEST>, dest)

    void keep_all() { keep = -1; }
};

template <class T, unsigned SIGNALS = AXIS_ENABLE_DATA, size_t USER = 0, size_t ID = 0, size_t DEST = 0, bool IS_STRICT = true>
using axis_data = axis<T, USER, ID, DEST, SIGNALS | AXIS_ENABLE_DATA, IS_STRICT>;

} // namespace hls

#undef FPGART_SIGNAL

template <size_t WIDTH, size_t USER = 0, size_t ID = 0, size_t DEST = 0, unsigned SIGNALS = fpgart::USUAL_SIGNALS, bool IS_STRICT = false>
using ap_axis = hls::axis<ap_int<WIDTH>, USER, ID, DEST, SIGNALS, IS_STRICT>;
template <size_t WIDTH, size_t USER = 0, size_t ID = 0, size_t DEST = 0, unsigned SIGNALS = fpgart::USUAL_SIGNALS, bool IS_STRICT = false>
using ap_axiu = hls::axis<ap_uint<WIDTH>, USER, ID, DEST, SIGNALS, IS_STRICT>;
template <size_t WIDTH, size_t USER, size_t ID, size_t DEST>
using qdma_axis = hls::axis<ap_uint<WIDTH>, USER, ID, DEST, AXIS_ENABLE_ALL & ~AXIS_ENABLE_STRB>;

#endif
