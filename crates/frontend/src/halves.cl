// Arithmetic on `half`, for a pocl that only stores it. The functions compute in float.
#ifndef cl_khr_fp16
#define FPGART_OVERLOAD static __attribute__((overloadable, unused))
#define FPGART_WIDE(n, x) __builtin_convertvector(x, float##n)
#define FPGART_NARROW(n, x) __builtin_convertvector(x, fpgart_half##n)
#define FPGART_VECTORS(each, f) each(f, 2) each(f, 3) each(f, 4) each(f, 8) each(f, 16)

#define FPGART_TYPE(f, n) typedef _Float16 fpgart_half##n __attribute__((ext_vector_type(n)));
FPGART_VECTORS(FPGART_TYPE, _)

#define FPGART_UNARY_N(f, n) \
    FPGART_OVERLOAD fpgart_half##n f(fpgart_half##n x) { return FPGART_NARROW(n, f(FPGART_WIDE(n, x))); }
#define FPGART_UNARY(f) \
    FPGART_OVERLOAD _Float16 f(_Float16 x) { return f((float)x); } FPGART_VECTORS(FPGART_UNARY_N, f)
FPGART_UNARY(sqrt) FPGART_UNARY(rsqrt) FPGART_UNARY(exp) FPGART_UNARY(exp2) FPGART_UNARY(log)
FPGART_UNARY(log2) FPGART_UNARY(sin) FPGART_UNARY(cos) FPGART_UNARY(tanh) FPGART_UNARY(fabs)
FPGART_UNARY(floor) FPGART_UNARY(ceil) FPGART_UNARY(round) FPGART_UNARY(trunc) FPGART_UNARY(rint)

#define FPGART_BINARY_N(f, n) \
    FPGART_OVERLOAD fpgart_half##n f(fpgart_half##n x, fpgart_half##n y) { \
        return FPGART_NARROW(n, f(FPGART_WIDE(n, x), FPGART_WIDE(n, y))); \
    }
#define FPGART_BINARY(f) \
    FPGART_OVERLOAD _Float16 f(_Float16 x, _Float16 y) { return f((float)x, (float)y); } \
    FPGART_VECTORS(FPGART_BINARY_N, f)
FPGART_BINARY(fmin) FPGART_BINARY(fmax) FPGART_BINARY(min) FPGART_BINARY(max) FPGART_BINARY(pow)

#define FPGART_TERNARY_N(f, n) \
    FPGART_OVERLOAD fpgart_half##n f(fpgart_half##n x, fpgart_half##n y, fpgart_half##n z) { \
        return FPGART_NARROW(n, f(FPGART_WIDE(n, x), FPGART_WIDE(n, y), FPGART_WIDE(n, z))); \
    }
#define FPGART_TERNARY(f) \
    FPGART_OVERLOAD _Float16 f(_Float16 x, _Float16 y, _Float16 z) { return f((float)x, (float)y, (float)z); } \
    FPGART_VECTORS(FPGART_TERNARY_N, f)
FPGART_TERNARY(fma) FPGART_TERNARY(mad) FPGART_TERNARY(clamp)

#define FPGART_CONVERT_N(f, n) \
    FPGART_OVERLOAD float##n convert_float##n(fpgart_half##n x) { return FPGART_WIDE(n, x); } \
    FPGART_OVERLOAD fpgart_half##n convert_half##n(float##n x) { return FPGART_NARROW(n, x); }
FPGART_VECTORS(FPGART_CONVERT_N, _)
#define FPGART_FROM_HALF(type) FPGART_OVERLOAD type convert_##type(_Float16 x) { return x; }
FPGART_FROM_HALF(float) FPGART_FROM_HALF(char) FPGART_FROM_HALF(uchar) FPGART_FROM_HALF(short)
FPGART_FROM_HALF(ushort) FPGART_FROM_HALF(int) FPGART_FROM_HALF(uint) FPGART_FROM_HALF(long) FPGART_FROM_HALF(ulong)
FPGART_OVERLOAD _Float16 convert_half(float x) { return x; }

#define FPGART_LOADS(space, n) \
    FPGART_OVERLOAD float##n vload_half##n(size_t i, const space _Float16* p) { return vload_half##n(i, (const space half*)p); }
#define FPGART_STORES(space, n) FPGART_LOADS(space, n) \
    FPGART_OVERLOAD void vstore_half##n(float##n x, size_t i, space _Float16* p) { vstore_half##n(x, i, (space half*)p); }
#define FPGART_SPACES(f, n) \
    FPGART_LOADS(constant, n) FPGART_STORES(global, n) FPGART_STORES(local, n) FPGART_STORES(private, n)
FPGART_SPACES(_, ) FPGART_VECTORS(FPGART_SPACES, _)

#define FPGART_GATHER(space, n) FPGART_OVERLOAD fpgart_half##n vload##n(size_t i, const space _Float16* p) { \
    return __builtin_astype(vload##n(i, (const space ushort*)p), fpgart_half##n); }
#define FPGART_SCATTER(space, n) FPGART_GATHER(space, n) FPGART_OVERLOAD void vstore##n(fpgart_half##n x, size_t i, space _Float16* p) { \
    vstore##n(__builtin_astype(x, ushort##n), i, (space ushort*)p); }
#define FPGART_MOVES(f, n) \
    FPGART_GATHER(constant, n) FPGART_SCATTER(global, n) FPGART_SCATTER(local, n) FPGART_SCATTER(private, n)
FPGART_VECTORS(FPGART_MOVES, _)

#undef as_half
#define as_half(x) __builtin_astype((x), _Float16)
#define half _Float16
#define half2 fpgart_half2
#define half3 fpgart_half3
#define half4 fpgart_half4
#define half8 fpgart_half8
#define half16 fpgart_half16
#else
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
