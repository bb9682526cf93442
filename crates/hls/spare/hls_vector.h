// `hls::vector`: an array with operators that work on each element.

#ifndef FPGART_HLS_VECTOR_H
#define FPGART_HLS_VECTOR_H

#include <algorithm>
#include <array>
#include <cassert>
#include <cstddef>
#include <initializer_list>

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FPGART_OPERATOR(op)                                                         \
    vector& operator op##=(const vector& other) {                                   \
        for (size_t lane = 0; lane < Count; lane++) (*this)[lane] op##= other[lane];    \
        return *this;                                                               \
    }                                                                               \
    friend vector operator op(vector left, const vector& right) { return left op##= right; }
#define FPGART_REDUCTION(name, op)                                                  \
    T reduce_##name() const {                                                       \
        T result = (*this)[0];                                                      \
        for (size_t lane = 1; lane < Count; lane++) result op (*this)[lane];            \
        return result;                                                              \
    }
// NOLINTEND(bugprone-macro-parentheses)

namespace hls {

// As on the board, it is aligned to the largest power of two that divides its size.
template <class T, size_t Count> struct alignas((sizeof(T) * Count) & (~(sizeof(T) * Count) + 1)) vector : std::array<T, Count> {
    vector() = default;
    vector(const T& value) { this->fill(value); }
    vector(const std::array<T, Count>& values) : std::array<T, Count>(values) {}

    vector(std::initializer_list<T> values) {
        assert(values.size() == Count);
        std::copy_n(values.begin(), std::min(Count, values.size()), this->begin());
    }

    FPGART_OPERATOR(+) FPGART_OPERATOR(-) FPGART_OPERATOR(*) FPGART_OPERATOR(/) FPGART_OPERATOR(%)
    FPGART_OPERATOR(&) FPGART_OPERATOR(|) FPGART_OPERATOR(^) FPGART_OPERATOR(<<) FPGART_OPERATOR(>>)
    FPGART_REDUCTION(add, +=) FPGART_REDUCTION(mult, *=) FPGART_REDUCTION(and, &=) FPGART_REDUCTION(or, |=) FPGART_REDUCTION(xor, ^=)

    vector& operator++() { return *this += T(1); }
    vector& operator--() { return *this -= T(1); }
    vector operator++(int) { const vector before = *this; return ++*this, before; }
    vector operator--(int) { const vector before = *this; return --*this, before; }
};

} // namespace hls

#undef FPGART_OPERATOR
#undef FPGART_REDUCTION

#endif
