// `half`, the 16-bit float of IEEE 754. It rounds to the nearest, and a tie to the even one.

#ifndef FPGART_HLS_HALF_H
#define FPGART_HLS_HALF_H

#include <cmath>
#include <cstdint>
#include <istream>
#include <limits>
#include <type_traits>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FPGART_OPERATOR(op)                                                                                       \
    template <class T> half& operator op##=(const T& other) { return *this = float(*this) op other; }             \
    template <class T, typename std::enable_if<std::is_same<T, half>::value, int>::type = 0>                      \
    friend half operator op(const T& left, const T& right) { return float(left) op float(right); }
// NOLINTEND(bugprone-macro-parentheses)

class half {
public:
    half() = default;
    template <class T, class = decltype(static_cast<double>(std::declval<const T&>()))> half(const T& value) : bits(rounded(static_cast<double>(value))) {}

    operator float() const {
        const int exponent = (bits & exponent_mask) >> fraction_bits, fraction = bits & (hidden_bit - 1);
        float size = std::ldexp(static_cast<float>(exponent ? hidden_bit + fraction : fraction), (exponent ? exponent - 1 : 0) + least_exponent);
        if ((bits & exponent_mask) == exponent_mask) size = fraction ? std::numeric_limits<float>::quiet_NaN() : std::numeric_limits<float>::infinity();
        return bits & sign_bit ? -size : size;
    }

    uint16_t get_bits() const { return bits; }
    void set_bits(uint16_t given) { bits = given; }

    half operator-() const { return -float(*this); }
    FPGART_OPERATOR(+) FPGART_OPERATOR(-) FPGART_OPERATOR(*) FPGART_OPERATOR(/)

    friend std::istream& operator>>(std::istream& in, half& value) {
        double number = 0;
        if (in >> number) value = number;
        return in;
    }

private:
    enum : int { sign_bit = 0x8000, exponent_mask = 0x7c00, fraction_bits = 10, hidden_bit = 1 << fraction_bits, least_exponent = -24 };

    static uint16_t rounded(double value) {
        const int sign = std::signbit(value) ? sign_bit : 0;
        const double size = std::fabs(value), too_large = 65520;
        if (!(size < too_large)) return sign | exponent_mask | (std::isnan(value) ? hidden_bit / 2 : 0);
        // That of the last place. A fraction that rounds up to 2 carries into the exponent.
        const int exponent = size < std::ldexp(1.0, fraction_bits + least_exponent) ? least_exponent : std::ilogb(size) - fraction_bits;
        return sign | ((exponent - least_exponent) * hidden_bit + static_cast<int>(std::nearbyint(std::ldexp(size, -exponent))));
    }

    uint16_t bits;
};

#undef FPGART_OPERATOR

namespace std {
template <> struct numeric_limits<half> : numeric_limits<float> {
    static constexpr int digits = 11, digits10 = 3, max_digits10 = 5, min_exponent = -13, max_exponent = 16, min_exponent10 = -4, max_exponent10 = 4;
    static half min() { return std::ldexp(1, min_exponent - 1); }
    static half denorm_min() { return std::ldexp(1, min_exponent - digits); }
    static half max() { return std::ldexp((1 << digits) - 1, max_exponent - digits); }
    static half lowest() { return -max(); }
    static half epsilon() { return std::ldexp(1, 1 - digits); }
};
} // namespace std

#endif
