// Benches give AMD's numbers to `printf`. g++ builds that, and prints junk, but clang refuses it.

#if !defined(FPGART_AP_PRINTF_H) && defined(__clang__) && __cplusplus >= 201402L
#define FPGART_AP_PRINTF_H

#include <cstdio>
#include <type_traits>

namespace fpgart {

// Of the first three, each is a better match for the arguments `0, 0` than the next.
template <class T, int = T::iwidth> auto printed(const T& value, int, int) -> decltype(value.to_double()) { return value.to_double(); }
template <class T> auto printed(const T& value, int, long) -> decltype(long(value.to_int64())) { return value.to_int64(); }
template <class T> auto printed(const T& value, long, long) -> decltype(int(value.to_bool())) { return value.to_bool(); }
template <class T> std::enable_if_t<!std::is_class<T>::value, T> printed(T value, int, int) { return value; }

// The result of `printf`, if some argument is a number of AMD's and no other is a class.
template <bool...> struct Flags {};
template <class... Args> using WithClass = std::enable_if_t<
    !std::is_same<Flags<false, std::is_class<Args>::value...>, Flags<std::is_class<Args>::value..., false>>::value &&
        sizeof(void (*)(decltype(printed(std::declval<const Args&>(), 0, 0))...)), int>;

} // namespace fpgart

template <class... Args> fpgart::WithClass<Args...> printf(const char* format, const Args&... values) { return printf(format, fpgart::printed(values, 0, 0)...); }
template <class... Args> fpgart::WithClass<Args...> fprintf(FILE* file, const char* format, const Args&... values) { return fprintf(file, format, fpgart::printed(values, 0, 0)...); }
template <class... Args> fpgart::WithClass<Args...> sprintf(char* text, const char* format, const Args&... values) { return sprintf(text, format, fpgart::printed(values, 0, 0)...); }
template <class... Args> fpgart::WithClass<Args...> snprintf(char* text, size_t size, const char* format, const Args&... values) {
    return snprintf(text, size, format, fpgart::printed(values, 0, 0)...);
}

namespace std {
using ::fprintf;
using ::printf;
using ::snprintf;
using ::sprintf;
} // namespace std

#endif
