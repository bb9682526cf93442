// The functions of `hls_math.h`, on the C library's. The last bits may differ from the board's.

#ifndef X_HLS_MATH_H
#define X_HLS_MATH_H
#define _X_HLSTMP_MATH__ // NOLINT(bugprone-reserved-identifier): the guard of AMD's header

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <type_traits>

#include <hls_half.h>
#if __has_include("fpgart/has_amd_types.h")
#include <ap_fixed.h>
#endif

namespace fpgart {

// A function of an arbitrary-precision number is computed in `double`, and has its argument's type.
template <class T> using Same = typename std::enable_if<std::is_class<T>::value, T>::type;

// An angle or a sine needs a sign and its own integer bits, whatever the argument has.
template <class T, int IntegerBits, class = void> struct Resized { using type = Same<T>; };
#if __has_include("fpgart/has_amd_types.h")
template <class T, int IntegerBits> struct Resized<T, IntegerBits, typename std::enable_if<(T::width > T::iwidth)>::type> {
    using type = ap_fixed<T::width - T::iwidth + IntegerBits, IntegerBits>;
};
#endif
template <class T> using Sine = typename Resized<Same<T>, 2>::type;
template <class T> using Angle = typename Resized<Same<T>, 3>::type;

} // namespace fpgart

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FPGART_OF_ONE(Result, name) \
    inline half half_##name(half x) { return name(static_cast<double>(x)); } \
    template <class T> fpgart::Result<T> name(const T& x) { return fpgart::Result<T>(name(static_cast<double>(x))); }
#define FPGART_OF_TWO(Result, name) \
    template <class T> fpgart::Result<T> name(const T& x, const T& y) { return fpgart::Result<T>(name(static_cast<double>(x), static_cast<double>(y))); }
#define FPGART_UNARY(Result, name) using std::name; using ::name##f; FPGART_OF_ONE(Result, name)
#define FPGART_BINARY(Result, name) using std::name; using ::name##f; FPGART_OF_TWO(Result, name)
#define FPGART_DERIVED(Result, name, formula)                                             \
    inline double name(double x) { return formula; }                                      \
    inline float name(float x) { return static_cast<float>(name(static_cast<double>(x))); } \
    inline float name##f(float x) { return name(x); }                                     \
    FPGART_OF_ONE(Result, name)
// NOLINTEND(bugprone-macro-parentheses)

namespace hls {

FPGART_UNARY(Sine, sin) FPGART_UNARY(Sine, cos) FPGART_UNARY(Same, tan)
FPGART_UNARY(Angle, asin) FPGART_UNARY(Angle, acos) FPGART_UNARY(Angle, atan) FPGART_BINARY(Angle, atan2)
FPGART_UNARY(Same, sinh) FPGART_UNARY(Same, cosh) FPGART_UNARY(Same, tanh)
FPGART_UNARY(Same, asinh) FPGART_UNARY(Same, acosh) FPGART_UNARY(Same, atanh)
FPGART_UNARY(Same, exp) FPGART_UNARY(Same, exp2) FPGART_UNARY(Same, expm1)
FPGART_UNARY(Same, log) FPGART_UNARY(Same, log2) FPGART_UNARY(Same, log10) FPGART_UNARY(Same, log1p) FPGART_UNARY(Same, logb)
FPGART_UNARY(Same, sqrt) FPGART_UNARY(Same, cbrt) FPGART_BINARY(Same, pow) FPGART_BINARY(Same, hypot)
FPGART_UNARY(Same, erf) FPGART_UNARY(Same, erfc) FPGART_UNARY(Same, lgamma) FPGART_UNARY(Same, tgamma)
FPGART_UNARY(Same, ceil) FPGART_UNARY(Same, floor) FPGART_UNARY(Same, trunc) FPGART_UNARY(Same, round)
FPGART_UNARY(Same, rint) FPGART_UNARY(Same, nearbyint)
FPGART_BINARY(Same, fmod) FPGART_BINARY(Same, remainder) FPGART_BINARY(Same, copysign) FPGART_BINARY(Same, fdim)
FPGART_DERIVED(Same, rsqrt, 1 / std::sqrt(x)) FPGART_DERIVED(Same, recip, 1 / x) FPGART_DERIVED(Same, exp10, std::pow(10.0, x))
FPGART_DERIVED(Sine, sinpi, std::sin(M_PI * x)) FPGART_DERIVED(Sine, cospi, std::cos(M_PI * x))

using std::abs; using std::fabs; using std::fma; using std::fmax; using std::fmin; using std::max; using std::min;
using std::frexp; using std::ilogb; using std::ldexp; using std::modf; using std::nextafter; using std::scalbn;
using std::fpclassify; using std::isfinite; using std::isinf; using std::isnan; using std::isnormal; using std::signbit;
using std::isgreater; using std::isgreaterequal; using std::isless; using std::islessequal; using std::islessgreater; using std::isunordered;
using std::llrint; using std::llround; using std::lrint; using std::lround;
using ::fabsf; using ::fmaf; using ::fmaxf; using ::fminf; using ::frexpf; using ::ldexpf; using ::modff;

// These stay exact, also beyond the 53 bits of a `double`.
template <class T> fpgart::Same<T> abs(const T& x) { return x < 0 ? T(-x) : x; }
template <class T> fpgart::Same<T> fabs(const T& x) { return hls::abs(x); }
template <class T> fpgart::Same<T> fmax(const T& x, const T& y) { return x < y ? y : x; }
template <class T> fpgart::Same<T> fmin(const T& x, const T& y) { return y < x ? y : x; }
template <class T> bool isequal(const T& x, const T& y) { return x == y; }
template <class T> bool isnotequal(const T& x, const T& y) { return x != y; }
template <class T> T mad(T x, T y, T z) { return x * y + z; }
template <class T> T divide(T x, T y) { return x / y; }
template <class T> T pown(T x, int power) { return T(std::pow(static_cast<double>(x), power)); }
template <class T> T powr(T x, T y) { return hls::pow(x, y); }
template <class T, class Result> void sincos(T x, Result* sine, Result* cosine) { *sine = hls::sin(x), *cosine = hls::cos(x); }
inline void sincosf(float x, float* sine, float* cosine) { hls::sincos(x, sine, cosine); }

} // namespace hls

#undef FPGART_OF_ONE
#undef FPGART_OF_TWO
#undef FPGART_UNARY
#undef FPGART_BINARY
#undef FPGART_DERIVED

#endif
