/* Arithmetic on vectors, and all that depends on the instruction set and the compiler. */
#include <stdint.h>
#include <string.h>

/* A vector has LANES floats. The registers hold 12 * BLOCK sums, with a few to spare.
 * ZIP(i) lists the lanes that interleave two vectors from lane i on. */
#define ZIP_4(i) i, i + LANES, i + 1, i + 1 + LANES
#if defined(__AVX512F__)
enum { LANES = 16, BLOCK = 2 };
#define ZIP(i) ZIP_4(i), ZIP_4(i + 2), ZIP_4(i + 4), ZIP_4(i + 6)
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
enum { LANES = 8, BLOCK = 1 };
#define ZIP(i) ZIP_4(i), ZIP_4(i + 2)
#define X86(name) _mm256_##name
#elif defined(__SSE2__)
enum { LANES = 4, BLOCK = 1 };
#define ZIP ZIP_4
#define X86(name) _mm_##name
#else /* NEON, or whatever the compiler makes of 128-bit vectors */
enum { LANES = 4, BLOCK = 2 };
#define ZIP ZIP_4
#endif

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));
static const vec ZERO = {0};
static const union { int32_t all[16]; ivec first; } NUMBERS = {
    {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}};

/* Inlining and unrolling turn sizes into constants, and small arrays into registers. */
#define INLINE static inline __attribute__((always_inline))
#define FOR(i, n) for (long i = 0; i < (n); i++)
#define FOR_STEP(i, n, step) for (long i = 0; i < (n); i += (step))
#define UNROLLED(i, n) _Pragma("GCC unroll 16") FOR(i, n)
#define MIN(a, b) ((a) < (b) ? (a) : (b))

#ifdef __clang__
#define SHUFFLE __builtin_shufflevector
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (ivec){__VA_ARGS__})
#endif

INLINE vec where(ivec mask, vec a, vec b) { return (vec)((((ivec)a ^ (ivec)b) & mask) ^ (ivec)b); }

/* larger and smaller give b if either is NaN. */
#ifdef X86
#include <immintrin.h>
INLINE vec larger(vec a, vec b) { return X86(max_ps)(a, b); }
INLINE vec smaller(vec a, vec b) { return X86(min_ps)(a, b); }
INLINE vec root(vec v) { return X86(sqrt_ps)(v); }

/* A confident model's gradients hold denormals, for which x86 leaves its fast path. */
INLINE unsigned flush_denormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
    return mode;
}
INLINE void restore_denormals(unsigned mode) { _mm_setcsr(mode); }
#else
INLINE vec larger(vec a, vec b) { return where(a > b, a, b); }
INLINE vec smaller(vec a, vec b) { return where(a < b, a, b); }
INLINE vec root(vec v) {
    UNROLLED(i, LANES) v[i] = __builtin_sqrtf(v[i]);
    return v;
}
INLINE unsigned flush_denormals(void) { return 0; }
INLINE void restore_denormals(unsigned mode) { (void)mode; }
#endif

/* Without this, GCC reads the value from memory again for each product. */
INLINE vec in_register(vec v) {
#if defined(__AVX2__) && !defined(__clang__)
    __asm__("" : "+v"(v));
#endif
    return v;
}

INLINE float total(vec v) {
#if defined(__AVX512F__)
    return _mm512_reduce_add_ps(v);
#else
    float sum = 0;
    FOR(i, LANES) sum += v[i];
    return sum;
#endif
}

/* The first n floats at any address. The other lanes are zero. */
INLINE vec load(const float *from, long n) {
    vec v;
    if (n >= LANES) return memcpy(&v, from, sizeof v), v;
    ivec wanted = NUMBERS.first < (int32_t)n;
#if defined(__AVX512F__)
    return _mm512_maskz_loadu_ps(_mm512_movepi32_mask((__m512i)wanted), from);
#elif defined(__AVX2__)
    return _mm256_maskload_ps(from, (__m256i)wanted);
#else
    UNROLLED(i, LANES) v[i] = wanted[i] ? from[i] : 0;
    return v;
#endif
}

INLINE void store(float *to, vec v, long n) {
    if (n >= LANES) return (void)memcpy(to, &v, sizeof v);
#if defined(__AVX512F__)
    _mm512_mask_storeu_ps(to, _mm512_movepi32_mask((__m512i)(NUMBERS.first < (int32_t)n)), v);
#else
    UNROLLED(i, LANES - 1) if (i < n) to[i] = v[i];
#endif
}

/* 1 / x, for x from 1 up. With AVX-512, an estimate and a Newton step beat a division. */
INLINE vec inverse(vec x) {
#if defined(__AVX512F__)
    vec guess = _mm512_rcp14_ps(x);
    return guess + guess * (1.0f - x * guess);
#else
    return 1.0f / x;
#endif
}

/* For a pass over an array that the cache doesn't hold. */
INLINE void fetch_ahead(const float *at) { __builtin_prefetch(at + 1024, 0, 2); }

/* Run the statement for each vector of n floats, of which `left` remain from i on. */
#define EACH_VECTOR(i, n, ...) { \
    long i = 0; \
    for (const long left = LANES; i + LANES <= (n); i += LANES) __VA_ARGS__; \
    for (const long left = (n) - i; i < (n); i += LANES) __VA_ARGS__; \
}

/* exp(x) = power * (1 + the result), where power is 2^n. For x within +-88; at -88, power is 0. */
INLINE vec exp_parts(vec x, vec *power) {
    const float rounder = 0x1.8p23f + 127; /* adding it leaves n + 127 in the lowest bits */
    vec n = x * 1.44269504f + rounder, r = x - (n - rounder) * 0.693147181f;
    vec p = (((r * 1.39336e-3f + 8.36915e-3f) * r + 4.166646e-2f) * r + 0.16666505f) * r + 0.5f;
    *power = (vec)((ivec)n << 23);
    return (p * r + 1.0f) * r;
}

INLINE vec exp_minus_one(vec x) {
    vec power, rest = exp_parts(x, &power);
    return power * rest + (power - 1.0f);
}

/* NaN stays NaN. */
INLINE vec elu(vec x) { return larger(exp_minus_one(smaller(larger(x, ZERO - 20.0f), ZERO)), x); }

/* The gradient g of the ELU's output y, carried back to its input. */
INLINE vec through_elu(vec g, vec y) { return g + g * smaller(ZERO, y); }

INLINE void transpose(vec v[LANES]) {
#if defined(__AVX2__) && !defined(__AVX512F__) /* where a zip across the halves is slow */
    vec a[8], b[8];
    UNROLLED(i, 4) {
        a[2 * i] = _mm256_unpacklo_ps(v[2 * i], v[2 * i + 1]);
        a[2 * i + 1] = _mm256_unpackhi_ps(v[2 * i], v[2 * i + 1]);
    }
    UNROLLED(half, 2) UNROLLED(i, 2) {
        b[4 * half + 2 * i] = _mm256_shuffle_ps(a[4 * half + i], a[4 * half + i + 2], 0x44);
        b[4 * half + 2 * i + 1] = _mm256_shuffle_ps(a[4 * half + i], a[4 * half + i + 2], 0xee);
    }
    UNROLLED(i, 4) {
        v[i] = _mm256_permute2f128_ps(b[i], b[i + 4], 0x20);
        v[i + 4] = _mm256_permute2f128_ps(b[i], b[i + 4], 0x31);
    }
#else
    UNROLLED(pass, __builtin_ctz(LANES)) {
        vec zipped[LANES];
        UNROLLED(i, LANES / 2) {
            zipped[2 * i] = SHUFFLE(v[i], v[i + LANES / 2], ZIP(0));
            zipped[2 * i + 1] = SHUFFLE(v[i], v[i + LANES / 2], ZIP(LANES / 2));
        }
        UNROLLED(i, LANES) v[i] = zipped[i];
    }
#endif
}

/* Lane i gets n 32-bit words from `stride` * i bytes after `from`, or zeros if i >= count.
 * Here and below, n is a multiple of LANES. */
static inline void to_lanes(vec *to, const void *from, long stride, long n, long count) {
    FOR_STEP(j, n, LANES) {
        vec v[LANES];
        UNROLLED(i, LANES) {
            v[i] = ZERO;
            if (i < count) memcpy(&v[i], (const char *)from + i * stride + 4 * j, sizeof(vec));
        }
        transpose(v);
        UNROLLED(i, LANES) to[j + i] = v[i];
    }
}

/* Each of the first `count` lanes becomes a row of n floats. */
static inline void from_lanes(float *to, const vec *from, long n, long count) {
    FOR_STEP(j, n, LANES) {
        vec v[LANES];
        UNROLLED(i, LANES) v[i] = from[j + i];
        transpose(v);
        UNROLLED(i, LANES) if (i < count) memcpy(to + i * n + j, &v[i], sizeof(vec));
    }
}
