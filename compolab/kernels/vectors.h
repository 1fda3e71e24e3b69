/* All that convolution.c needs to know about the instruction set and the compiler. */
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
    float sum = 0;
    FOR(i, LANES) sum += v[i];
    return sum;
}

INLINE void transpose(vec v[LANES]) {
    UNROLLED(pass, __builtin_ctz(LANES)) {
        vec zipped[LANES];
        UNROLLED(i, LANES / 2) {
            zipped[2 * i] = SHUFFLE(v[i], v[i + LANES / 2], ZIP(0));
            zipped[2 * i + 1] = SHUFFLE(v[i], v[i + LANES / 2], ZIP(LANES / 2));
        }
        UNROLLED(i, LANES) v[i] = zipped[i];
    }
}

/* Lane i gets n 32-bit words from `stride` * i bytes after `from`, or zeros if i >= count.
 * Here and below, n is a multiple of LANES. */
static void to_lanes(vec *to, const void *from, long stride, long n, long count) {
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
static void from_lanes(float *to, const vec *from, long n, long count) {
    FOR_STEP(j, n, LANES) {
        vec v[LANES];
        UNROLLED(i, LANES) v[i] = from[j + i];
        transpose(v);
        UNROLLED(i, LANES) if (i < count) memcpy(to + i * n + j, &v[i], sizeof(vec));
    }
}
