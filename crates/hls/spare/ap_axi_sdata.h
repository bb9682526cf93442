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
#define AXIS_DISABLE_DATA (AXIS_ENABLE_ALL & ~AXIS_ENABLE_DATA)
#define AXIS_DISABLE_DEST (AXIS_ENABLE_ALL & ~AXIS_ENABLE_DEST)
#define AXIS_DISABLE_ID (AXIS_ENABLE_ALL & ~AXIS_ENABLE_ID)
#define AXIS_DISABLE_KEEP (AXIS_ENABLE_ALL & ~AXIS_ENABLE_KEEP)
#define AXIS_DISABLE_LAST (AXIS_ENABLE_ALL & ~AXIS_ENABLE_LAST)
#define AXIS_DISABLE_STRB (AXIS_ENABLE_ALL & ~AXIS_ENABLE_STRB)
#define AXIS_DISABLE_USER (AXIS_ENABLE_ALL & ~AXIS_ENABLE_USER)

namespace fpgart {
template <class T, class = void> struct BytesOnWire : std::integral_constant<int, sizeof(T)> {};
template <class T> struct BytesOnWire<T, typename std::enable_if<(T::width > 0)>::type> : std::integral_constant<int, (T::width + 7) / 8> {};
constexpr unsigned usual_signals = AXIS_ENABLE_KEEP | AXIS_ENABLE_LAST | AXIS_ENABLE_STRB;
} // namespace fpgart

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FPGART_SIGNAL(Type, name)              \
    Type name;                                 \
    Type get_##name() const { return name; }   \
    void set_##name(const Type& value) { name = value; }
// NOLINTEND(bugprone-macro-parentheses)

namespace hls {

// It has all the signals. One that is not enabled has one bit.
template <class T, size_t UserBits = 0, size_t IdBits = 0, size_t DestBits = 0, unsigned Signals = fpgart::usual_signals, bool IsStrict = false> struct axis {
    FPGART_SIGNAL(T, data)
    FPGART_SIGNAL(ap_uint<fpgart::BytesOnWire<T>::value>, keep)
    FPGART_SIGNAL(ap_uint<fpgart::BytesOnWire<T>::value>, strb)
    FPGART_SIGNAL(ap_uint<UserBits + !UserBits>, user)
    FPGART_SIGNAL(ap_uint<1>, last)
    FPGART_SIGNAL(ap_uint<IdBits + !IdBits>, id)
    FPGART_SIGNAL(ap_uint<DestBits + !DestBits>, dest)

    void keep_all() { keep = -1; }
};

template <class T, unsigned Signals = AXIS_ENABLE_DATA, size_t UserBits = 0, size_t IdBits = 0, size_t DestBits = 0, bool IsStrict = true>
using axis_data = axis<T, UserBits, IdBits, DestBits, Signals | AXIS_ENABLE_DATA, IsStrict>;
template <size_t UserBits, unsigned Signals = AXIS_ENABLE_USER, size_t IdBits = 0, size_t DestBits = 0, bool IsStrict = true>
using axis_user = axis<ap_uint<1>, UserBits, IdBits, DestBits, Signals & AXIS_DISABLE_DATA, IsStrict>;

} // namespace hls

#undef FPGART_SIGNAL

template <size_t DataBits, size_t UserBits = 0, size_t IdBits = 0, size_t DestBits = 0, unsigned Signals = fpgart::usual_signals, bool IsStrict = false>
using ap_axis = hls::axis<ap_int<DataBits>, UserBits, IdBits, DestBits, Signals, IsStrict>;
template <size_t DataBits, size_t UserBits = 0, size_t IdBits = 0, size_t DestBits = 0, unsigned Signals = fpgart::usual_signals, bool IsStrict = false>
using ap_axiu = hls::axis<ap_uint<DataBits>, UserBits, IdBits, DestBits, Signals, IsStrict>;
template <size_t DataBits, size_t UserBits, size_t IdBits, size_t DestBits>
using qdma_axis = hls::axis<ap_uint<DataBits>, UserBits, IdBits, DestBits, AXIS_ENABLE_ALL & ~AXIS_ENABLE_STRB>;

#endif
