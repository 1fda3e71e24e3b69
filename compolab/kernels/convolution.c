/* Twice (3x3 convolution, 2x2 max pool, ELU) on square RGB images, forward and backward.
 *
 * A vector holds one value of each of LANES images, so the code reads like scalar code for one
 * image. setup.py compiles this file once per instruction set, and fused.py calls it.
 *
 * A row of pooling windows needs two rows of convolution, from four rows of input. Winograd's
 * F(2, 3) gets them from four row-wise convolutions in place of six:
 *
 *   bands of the input rows d    t = (d0 - d2,  d1 + d2,  d2 - d1,  d3 - d1)
 *   bands of the filter rows w   u = (w0,  (w0 + w1 + w2) / 2,  (w0 - w1 + w2) / 2,  w2)
 *   with m[k] = t[k] * u[k]      top = m0 + m1 + m2,   bottom = m1 - m2 + m3
 *
 * On flat colour three bands are exactly zero, so the pool's ties stay exact.
 */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* BLOCK filters are computed at once: their 3 * BLOCK sums must fit in the registers. */
#if defined(__AVX512F__)
enum { LANES = 16, BLOCK = 8 };
#elif defined(__AVX2__)
enum { LANES = 8, BLOCK = 4 };
#else
enum { LANES = 4, BLOCK = 4 };
#endif

enum { RGB = 3, MAX_SIDE = 128, MAX_FILTERS = 16, MAX_TAPS = 3 * MAX_FILTERS };
enum { MAX_ROW = (MAX_SIDE / 2 + 1) * MAX_FILTERS + 5 }; /* odd, to spread rows over the cache */
#ifndef SPAN
#define SPAN 6
#endif

typedef float vec __attribute__((vector_size(4 * LANES), may_alias));
typedef int32_t ivec __attribute__((vector_size(4 * LANES), may_alias));
typedef vec Row[MAX_ROW];                        /* [column * channels + channel] */
typedef float Filters[4][MAX_TAPS][MAX_FILTERS]; /* [band][column * channels + channel][filter] */
typedef struct { vec weight[4][MAX_TAPS][MAX_FILTERS], bias[MAX_FILTERS]; } Sums;

typedef struct {
    Row pixels[4];   /* the last four image rows, with four bytes in each lane */
    Row bands[4], d_bands[4];
    Row d_hidden[4]; /* the last four rows of the first layer's gradient */
    Row d_output;
    Sums sums1, sums2;
    Filters u1, u2;
} Workspace;

/* One run's arguments. In the backward pass, `features` holds their gradient. */
typedef struct {
    int64_t batch, side, filters, training;
    double scale, shift;
    const uint8_t *images;
    float *features;
    vec *tape;
    Workspace *work;
    const float *w1, *b1, *w2, *b2;
    float *d_w1, *d_b1, *d_w2, *d_b2;
} Call;

/* What a layer leaves for the backward pass: its values, and per window two bits for each filter
 * that name the pool's choice. */
typedef struct { int side; vec *values; ivec *choices; } Layer;

/* Inlining makes the numbers of channels and filters constants, and the sums registers. */
#define INLINE static inline __attribute__((always_inline))
#define FOR(i, n) for (int i = 0; i < (n); i++)
#define UNROLLED(i, n) _Pragma("GCC unroll 16") FOR(i, n)
#define MIN(a, b) ((a) < (b) ? (a) : (b))

static const vec ZERO;

INLINE vec where(ivec mask, vec a, vec b) { return (vec)((((ivec)a ^ (ivec)b) & mask) ^ (ivec)b); }

/* exp(x) = 2^n exp(r), with a polynomial for exp(r) - 1. NaN stays NaN. */
INLINE vec elu(vec x) {
    const float rounder = 0x1.8p23f + 127; /* adding it leaves n + 127 in the lowest bits */
    vec clipped = where(x < -20.0f, ZERO - 20.0f, x);
    vec n = clipped * 1.44269504f + rounder;
    vec r = clipped - (n - rounder) * 0.693147181f, power = (vec)((ivec)n << 23);
    vec p = (((r * 1.39336e-3f + 8.36915e-3f) * r + 4.166646e-2f) * r + 0.16666505f) * r + 0.5f;
    return where(x < 0.0f, power * ((p * r + 1.0f) * r) + (power - 1.0f), x);
}

/* Moving data in and out of the lanes */

/* Lane i gets `words` 32-bit words from `from + i * stride`; lanes from `count` on get zeros. */
static void to_lanes(vec *to, const void *from, size_t stride, int words, int count) {
    if (count < LANES) memset(to, 0, words * sizeof(vec));
    FOR(i, count) FOR(j, words)
        memcpy((float *)&to[j] + i, (const char *)from + i * stride + 4 * j, 4);
}

INLINE void set_bands(Row *bands, int i, vec d0, vec d1, vec d2, vec d3) {
    bands[0][i] = d0 - d2, bands[1][i] = d1 + d2, bands[2][i] = d2 - d1, bands[3][i] = d3 - d1;
}

/* Fetch the image rows that row y of the first layer adds to those of row y - 1. */
static void load_pixels(const Call *call, int64_t first, int y) {
    int width = call->side * RGB, count = MIN(LANES, call->batch - first);
    for (int row = y ? 2 * y + 2 : 0; row < 2 * y + 4; row++)
        to_lanes(call->work->pixels[row % 4], call->images + (first * call->side + row) * width,
                 call->side * width, width / 4, count);
}

/* The bands under `windows` windows from an even x on. Their scale is left to the filters. */
INLINE void pixel_bands(const Call *call, int y, int x, int windows) {
    Workspace *work = call->work;
    float shift = 2 * 255 * call->shift;
    FOR(j, (windows + 1) * 2 * RGB / 4 + 1) UNROLLED(byte, 4) {
        vec d[4];
        UNROLLED(row, 4) {
            ivec word = (ivec)work->pixels[(2 * y + row) % 4][x * 2 * RGB / 4 + j];
            d[row] = __builtin_convertvector(word >> 8 * byte & 255, vec);
        }
        set_bands(work->bands, 4 * j + byte, d[0], d[1], d[2], d[3]);
        work->bands[1][4 * j + byte] -= shift;
    }
}

INLINE void hidden_bands(Row *bands, Layer hidden, int y, int F) {
    int width = hidden.side * F;
    const vec *d = hidden.values + 2 * y * width;
    FOR(i, width) set_bands(bands, i, d[i], d[width + i], d[2 * width + i], d[3 * width + i]);
}

/* Weights (F, C, 3, 3) as bands. `reversed` gives the filters that carry gradients back. */
static void filter_bands(Filters u, const float *weights, int C, int F, float gain, int reversed) {
    FOR(f, F) FOR(c, C) FOR(x, 3) {
        const float *w = weights + (f * C + c) * 9 + x;
        float band[4] = {w[0], (w[0] + w[3] + w[6]) / 2, (w[0] - w[3] + w[6]) / 2, w[6]};
        FOR(k, 4) *(reversed ? &u[k][(2 - x) * F + f][c] : &u[k][x * C + c][f]) = gain * band[k];
    }
}

/* The forward pass */

/* m[band][column][filter], for the two columns of window x. */
INLINE void convolve(vec m[4][2][MAX_FILTERS], Row *bands, Filters u, int x, int C, int F) {
    FOR(k, 4) for (int f = 0; f < F; f += BLOCK) {
        const vec *t = bands[k] + 2 * x * C;
        vec left[BLOCK], right[BLOCK];
        UNROLLED(i, BLOCK) left[i] = t[0] * u[k][0][f + i], right[i] = t[C] * u[k][0][f + i];
        _Pragma("GCC unroll 1") for (int tap = 1; tap < 3 * C; tap++) UNROLLED(i, BLOCK) {
            left[i] += t[tap] * u[k][tap][f + i];
            right[i] += t[C + tap] * u[k][tap][f + i];
        }
        UNROLLED(i, BLOCK) m[k][0][f + i] = left[i], m[k][1][f + i] = right[i];
    }
}

/* Fill the layer from window `at` on. As in torch, the first of equal values wins the pool. */
INLINE void forward_windows(const Call *call, Layer layer, int at, int windows, Filters u,
                            const float *bias, int C, int F) {
    FOR(x, windows) {
        vec m[4][2][MAX_FILTERS];
        ivec choices = {0};
        convolve(m, call->work->bands, u, x, C, F);
        UNROLLED(f, F) {
            vec top[2], bottom[2];
            UNROLLED(j, 2) {
                top[j] = m[1][j][f] + m[2][j][f] + m[0][j][f];
                bottom[j] = m[1][j][f] - m[2][j][f] + m[3][j][f];
            }
            ivec top_right = top[1] > top[0], bottom_right = bottom[1] > bottom[0];
            vec upper = where(top_right, top[1], top[0]);
            vec lower = where(bottom_right, bottom[1], bottom[0]);
            ivec low = lower > upper;
            layer.values[(at + x) * F + f] = elu(where(low, lower, upper) + bias[f]);
            choices |= ((low & (2 - bottom_right)) | (~low & -top_right)) << 2 * f;
        }
        layer.choices[at + x] = choices;
    }
}

static size_t group_length(int side, int F) {
    int hidden = side / 2 - 2, output = side / 4 - 2;
    return (hidden * hidden + output * output) * (F + 1);
}

/* Both layers of the images from `first` on. Outside training, all groups share one place. */
static void find_layers(const Call *call, int64_t first, Layer layers[2]) {
    vec *tape = call->tape + call->training * first / LANES * group_length(call->side, call->filters);
    FOR(i, 2) {
        int side = call->side / (2 << i) - 2; /* without the rows that no window reaches */
        layers[i] = (Layer){side, tape, (ivec *)tape + side * side * call->filters};
        tape += side * side * (call->filters + 1);
    }
}

INLINE void forward_group(const Call *call, int64_t first, int F) {
    Workspace *work = call->work;
    Layer layers[2];
    find_layers(call, first, layers);
    Layer hidden = layers[0], output = layers[1];
    FOR(y, hidden.side) {
        load_pixels(call, first, y);
        for (int x = 0; x < hidden.side; x += SPAN) {
            int windows = MIN(SPAN, hidden.side - x);
            pixel_bands(call, y, x, windows);
            forward_windows(call, hidden, y * hidden.side + x, windows, work->u1, call->b1, RGB, F);
        }
    }
    int width = output.side * F;
    FOR(y, output.side) {
        hidden_bands(work->bands, hidden, y, F);
        forward_windows(call, output, y * output.side, output.side, work->u2, call->b2, F, F);
        FOR(i, MIN(LANES, call->batch - first)) FOR(j, width)
            call->features[((first + i) * output.side + y) * width + j] =
                output.values[y * width + j][i];
    }
}

/* The backward pass */

/* Carry the gradient of windows `at` on through the ELU and the pool, to the bands m. */
INLINE void unpool(Row *d_bands, Sums *sums, const vec *gradient, Layer layer, int at, int windows,
                   int F) {
    FOR(x, windows) {
        ivec choices = layer.choices[at + x];
        UNROLLED(f, F) {
            vec value = layer.values[(at + x) * F + f], g = gradient[x * F + f];
            g = where(value > 0.0f, g, g * value + g);
            sums->bias[f] += g;
            ivec right = (choices & 1 << 2 * f) != 0, low = (choices & (int32_t)(2u << 2 * f)) != 0;
            UNROLLED(j, 2) {
                vec both = j ? where(right, g, ZERO) : where(right, ZERO, g);
                vec top = where(low, ZERO, both), bottom = where(low, both, ZERO);
                int i = (2 + 2 * x + j) * F + f; /* after two columns of padding */
                d_bands[0][i] = top, d_bands[1][i] = both;
                d_bands[2][i] = top - bottom, d_bands[3][i] = bottom;
            }
        }
    }
}

INLINE void add_weight_gradient(Sums *sums, Row *bands, Row *d_bands, int windows, int C, int F) {
    FOR(k, 4) for (int f = 0; f < F; f += BLOCK) for (int tap = 0; tap < 3 * C; tap += 3) {
        vec sum[3][BLOCK];
        UNROLLED(j, 3) UNROLLED(i, BLOCK) sum[j][i] = sums->weight[k][tap + j][f + i];
        const vec *t = bands[k] + tap, *g = d_bands[k] + 2 * F + f;
        _Pragma("GCC unroll 1") for (int x = 2 * windows; x > 0; x--, t += C, g += F)
            UNROLLED(i, BLOCK) UNROLLED(j, 3) sum[j][i] += t[j] * g[i];
        UNROLLED(j, 3) UNROLLED(i, BLOCK) sums->weight[k][tap + j][f + i] = sum[j][i];
    }
}

/* Complete rows 2y and 2y + 1 of the first layer's gradient, and begin the next two. */
INLINE void add_hidden_gradient(Workspace *work, int y, int windows, int F) {
    vec *d0 = work->d_hidden[2 * y % 4], *d1 = d0 + MAX_ROW;
    vec *d2 = work->d_hidden[(2 * y + 2) % 4], *d3 = d2 + MAX_ROW;
    FOR(k, 4) FOR(i, 2 * F) work->d_bands[k][i] = work->d_bands[k][(2 * windows + 2) * F + i] = ZERO;
    FOR(x, windows + 1) {
        vec t[4][2][MAX_FILTERS];
        convolve(t, work->d_bands, work->u2, x, F, F);
        FOR(j, 2) FOR(c, F) {
            int i = (2 * x + j) * F + c;
            d0[i] += t[0][j][c];
            d1[i] += t[1][j][c] - t[2][j][c] - t[3][j][c];
            d2[i] = t[1][j][c] + t[2][j][c] - t[0][j][c];
            d3[i] = t[3][j][c];
        }
    }
}

INLINE void backward_group(const Call *call, int64_t first, int F) {
    Workspace *work = call->work;
    Layer layers[2];
    find_layers(call, first, layers);
    Layer hidden = layers[0], output = layers[1];
    int width = output.side * F;
    FOR(row, 2) FOR(i, hidden.side * F) work->d_hidden[row][i] = ZERO;
    FOR(y, hidden.side) {
        if (y % 2 == 0 && y / 2 < output.side) {
            to_lanes(work->d_output, call->features + (first * output.side + y / 2) * width,
                     sizeof(float) * output.side * width, width, MIN(LANES, call->batch - first));
            unpool(work->d_bands, &work->sums2, work->d_output, output, y / 2 * output.side,
                   output.side, F);
            add_hidden_gradient(work, y / 2, output.side, F);
            hidden_bands(work->bands, hidden, y / 2, F);
            add_weight_gradient(&work->sums2, work->bands, work->d_bands, output.side, F, F);
        }
        load_pixels(call, first, y);
        for (int x = 0; x < hidden.side; x += SPAN) {
            int windows = MIN(SPAN, hidden.side - x);
            pixel_bands(call, y, x, windows);
            unpool(work->d_bands, &work->sums1, work->d_hidden[y % 4] + x * F, hidden,
                   y * hidden.side + x, windows, F);
            add_weight_gradient(&work->sums1, work->bands, work->d_bands, windows, RGB, F);
        }
    }
}

INLINE float total(vec v) {
    float sum = 0;
    FOR(i, LANES) sum += v[i];
    return sum;
}

/* Add up the lanes, and undo filter_bands. */
static void write_gradients(float *d_weights, float *d_bias, Sums *sums, int C, int F, float gain) {
    FOR(f, F) d_bias[f] = total(sums->bias[f]);
    FOR(f, F) FOR(c, C) FOR(x, 3) {
        vec u[4];
        FOR(k, 4) u[k] = sums->weight[k][x * C + c][f];
        float *w = d_weights + (f * C + c) * 9 + x;
        w[0] = gain * total((u[1] + u[2]) / 2 + u[0]);
        w[3] = gain * total((u[1] - u[2]) / 2);
        w[6] = gain * total((u[1] + u[2]) / 2 + u[3]);
    }
}

/* The entry points */

/* x86 takes a hundred times longer over denormals, which a confident model's gradients hold. */
#ifdef __SSE2__
#include <xmmintrin.h>
#define FLUSH_DENORMALS() unsigned mode = _mm_getcsr(); _mm_setcsr(mode | 0x8040)
#define RESTORE_DENORMALS() _mm_setcsr(mode)
#else
#define FLUSH_DENORMALS()
#define RESTORE_DENORMALS()
#endif

size_t workspace_bytes(void) { return sizeof(Workspace); }

size_t tape_bytes(const Call *call) {
    size_t groups = call->training ? (call->batch + LANES - 1) / LANES : 1;
    return groups * group_length(call->side, call->filters) * sizeof(vec);
}

void forward(const Call *call) {
    FLUSH_DENORMALS();
    int F = call->filters;
    filter_bands(call->work->u1, call->w1, RGB, F, call->scale / 255, 0);
    filter_bands(call->work->u2, call->w2, F, F, 1, 0);
    for (int64_t first = 0; first < call->batch; first += LANES)
        F == 8 ? forward_group(call, first, 8) : forward_group(call, first, 16);
    RESTORE_DENORMALS();
}

void backward(const Call *call) {
    FLUSH_DENORMALS();
    Workspace *work = call->work;
    int F = call->filters;
    filter_bands(work->u2, call->w2, F, F, 1, 1);
    FOR(f, F) work->sums1.bias[f] = work->sums2.bias[f] = ZERO;
    FOR(k, 4) FOR(tap, 3 * F) FOR(f, F) work->sums1.weight[k][tap][f] = work->sums2.weight[k][tap][f] = ZERO;
    for (int64_t first = 0; first < call->batch; first += LANES)
        F == 8 ? backward_group(call, first, 8) : backward_group(call, first, 16);
    write_gradients(call->d_w1, call->d_b1, &work->sums1, RGB, F, call->scale / 255);
    write_gradients(call->d_w2, call->d_b2, &work->sums2, F, F, 1);
    RESTORE_DENORMALS();
}
