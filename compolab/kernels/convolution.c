/* Twice (3x3 convolution, 2x2 max pool, ELU) on square RGB images, forward and backward.
 *
 * A vector holds one value of each image in a group of LANES, so the code reads like scalar code
 * for one image. setup.py compiles it once per instruction set, and fused.py calls it.
 *
 * A row of pooling windows needs two rows of convolution, from four rows of input. Winograd's
 * F(2, 3) gets them from four row-wise convolutions in place of six:
 *
 *   bands of the input rows d    t = (d0 - d2,  d1 + d2,  d2 - d1,  d3 - d1)
 *   bands of the filter rows w   u = (w0,  (w0 + w1 + w2) / 2,  (w0 - w1 + w2) / 2,  w2)
 *   with m[k] = t[k] * u[k]      top = m1 + m2 + m0,   bottom = m1 - m2 + m3
 *
 * On flat colour three bands are exactly zero, so the pool's ties stay exact.
 * C counts channels and F filters. x and y count windows. A tap is column * C + channel.
 */
#include "vectors.h"

enum { RGB = 3, MAX_SIDE = 128, MAX_FILTERS = 16, MAX_TAPS = 3 * MAX_FILTERS };
enum { MAX_ROW = (MAX_SIDE / 2 + 2) * MAX_FILTERS + 21 }; /* odd, to spread rows over the cache */
enum { SPAN = 10 }; /* the first layer's windows at a time: even, and few enough to stay in L1 */

typedef vec Row[MAX_ROW];
typedef float Filters[4][MAX_TAPS][MAX_FILTERS];
typedef struct { vec weight[4][MAX_TAPS][MAX_FILTERS], bias[MAX_FILTERS]; } Sums;

typedef struct {
    Row pixels[4];   /* the last four image rows, with four bytes in each lane */
    Row d_hidden[4]; /* the last four rows of the first layer's gradient */
    Row bands[4], d_bands[4], d_output;
    Sums sums1, sums2;
    Filters u1, u2;
} Workspace;

/* One run's arguments. In the backward pass, `features` holds their gradient. */
typedef struct {
    int64_t batch, side, filters, training;
    double scale, shift;
    const uint8_t *images;
    float *features;
    vec *tape;       /* tape_bytes() long, aligned like a vector */
    Workspace *work; /* workspace_bytes() long, likewise */
    const float *w1, *b1, *w2, *b2;
    float *d_w1, *d_b1, *d_w2, *d_b2;
} Call;

/* A layer's output on the tape: values[y][x][filter], and the pool's choices[y][x], in which
 * bit 2f says that filter f took the right column, and bit 2f + 1 the bottom row. */
typedef struct { long side; vec *values; ivec *choices; } Layer;
typedef struct { Layer hidden, output; long first, count; } Group;

INLINE int32_t bit(long i) { return (int32_t)(1u << i); }

/* The sides leave out the last row and column, which no later window reaches. */
static long hidden_side(const Call *call) { return call->side / 2 - 2; }
static long output_side(const Call *call) { return call->side / 4 - 2; }

static long group_length(const Call *call) {
    long hidden = hidden_side(call), output = output_side(call);
    return (hidden * hidden + output * output) * (call->filters + 1);
}

static Layer layer_at(vec *tape, long side, long F) {
    return (Layer){side, tape, (ivec *)(tape + side * side * F)};
}

/* The images from `first` on. Outside training, all groups share one place on the tape. */
static Group group_at(const Call *call, long first) {
    vec *tape = call->tape + (call->training ? first / LANES * group_length(call) : 0);
    Layer hidden = layer_at(tape, hidden_side(call), call->filters);
    tape = (vec *)(hidden.choices + hidden.side * hidden.side);
    Layer output = layer_at(tape, output_side(call), call->filters);
    return (Group){hidden, output, first, MIN(LANES, call->batch - first)};
}

/* ---- Bands ---- */

INLINE void set_bands(Row *bands, long i, vec d0, vec d1, vec d2, vec d3) {
    bands[0][i] = d0 - d2, bands[1][i] = d1 + d2, bands[2][i] = d2 - d1, bands[3][i] = d3 - d1;
}

/* Fetch the image rows that row y needs and row y - 1 didn't. */
static void load_pixels(const Call *call, Group group, long y) {
    long width = call->side * RGB, size = call->side * width;
    for (long row = y ? 2 * y + 2 : 0; row < 2 * y + 4; row++)
        to_lanes(call->work->pixels[row % 4], call->images + group.first * size + row * width,
                 size, width / 4, group.count);
}

/* The bands under some windows from an even x on. The pixels' scale is left to the filters. */
INLINE void pixel_bands(const Call *call, long y, long x, long windows) {
    Workspace *work = call->work;
    float shift = 2 * 255 * call->shift;
    FOR(j, (2 * windows + 2) * RGB / 4 + 1) UNROLLED(byte, 4) {
        vec d[4];
        UNROLLED(row, 4) {
            ivec word = (ivec)work->pixels[(2 * y + row) % 4][2 * x * RGB / 4 + j];
            d[row] = __builtin_convertvector((word >> (int)(8 * byte)) & 255, vec);
        }
        set_bands(work->bands, 4 * j + byte, d[0], d[1], d[2], d[3]);
        work->bands[1][4 * j + byte] -= shift; /* in the other bands it cancels */
    }
}

INLINE void hidden_bands(Row *bands, Layer hidden, long y, int F) {
    long width = hidden.side * F;
    const vec *d = hidden.values + 2 * y * width;
    FOR(i, width) set_bands(bands, i, d[i], d[width + i], d[2 * width + i], d[3 * width + i]);
}

/* Weights (F, C, 3, 3) as u[band][tap][filter]. Reversed, they carry gradients back. */
static void filter_bands(Filters u, const float *weights, int C, int F, float gain, int reversed) {
    FOR(f, F) FOR(c, C) FOR(j, 3) {
        const float *w = weights + (f * C + c) * 9 + j;
        float band[4] = {w[0], (w[0] + w[3] + w[6]) / 2, (w[0] - w[3] + w[6]) / 2, w[6]};
        FOR(k, 4) *(reversed ? &u[k][(2 - j) * F + f][c] : &u[k][j * C + c][f]) = gain * band[k];
    }
}

/* Add m[k] under windows x and x + 1 to sums[column][filter], for the filters from f on. */
INLINE void convolve(vec sums[4][BLOCK], Row *bands, Filters u, long k, long x, long f, int C) {
    _Pragma("GCC unroll 3") FOR(c, C) {
        vec t[6];
        UNROLLED(j, 6) t[j] = in_register(bands[k][(2 * x + j) * C + c]);
        UNROLLED(j, 3) UNROLLED(i, BLOCK) UNROLLED(column, 4)
            sums[column][i] += t[column + j] * u[k][j * C + c][f + i];
    }
}

/* ---- The forward pass ---- */

/* Convolve and pool windows x and x + 1, for the filters from f on. As in torch, the first of
 * equal values wins. */
INLINE void pool(vec *values, ivec choices[2], Row *bands, Filters u, const float *bias, long x,
                 long f, int C, int F) {
    vec top[4][BLOCK], bottom[4][BLOCK];
    UNROLLED(j, 4) UNROLLED(i, BLOCK) top[j][i] = bias[f + i] - ZERO, bottom[j][i] = ZERO;
    convolve(top, bands, u, 1, x, f, C);
    convolve(bottom, bands, u, 2, x, f, C);
    UNROLLED(j, 4) UNROLLED(i, BLOCK) {
        vec m1 = top[j][i], m2 = bottom[j][i];
        top[j][i] = m1 + m2, bottom[j][i] = m1 - m2;
    }
    convolve(top, bands, u, 0, x, f, C);
    convolve(bottom, bands, u, 3, x, f, C);
    UNROLLED(w, 2) UNROLLED(i, BLOCK) {
        vec upper = larger(top[2 * w + 1][i], top[2 * w][i]);
        vec lower = larger(bottom[2 * w + 1][i], bottom[2 * w][i]), best = larger(lower, upper);
        ivec low = lower > upper, right = best > where(low, bottom[2 * w][i], top[2 * w][i]);
        choices[w] |= (right & bit(2 * (f + i))) | (low & bit(2 * (f + i) + 1));
        vec *value = values + (x + w) * F + f + i;
        __builtin_prefetch(value + 2 * F, 1);
        *value = best;
    }
}

/* Fill the layer from window `at` on, from the bands in the workspace. */
INLINE void forward_windows(const Call *call, Layer layer, long at, long windows, Filters u,
                            const float *bias, int C, int F) {
    vec *values = layer.values + at * F;
    FOR_STEP(x, windows, 2) {
        ivec choices[2] = {0};
        FOR_STEP(f, F, BLOCK) pool(values, choices, call->work->bands, u, bias, x, f, C, F);
        UNROLLED(w, 2) layer.choices[at + x + w] = choices[w];
    }
    FOR_STEP(x, windows * F, 8) UNROLLED(i, 8) values[x + i] = elu(values[x + i]);
}

INLINE void forward_group(const Call *call, Group group, int F) {
    Workspace *work = call->work;
    Layer hidden = group.hidden, output = group.output;
    FOR(y, hidden.side) {
        load_pixels(call, group, y);
        FOR_STEP(x, hidden.side, SPAN) {
            long windows = MIN(SPAN, hidden.side - x);
            pixel_bands(call, y, x, windows);
            forward_windows(call, hidden, y * hidden.side + x, windows, work->u1, call->b1, RGB, F);
        }
    }
    FOR(y, output.side) {
        hidden_bands(work->bands, hidden, y, F);
        forward_windows(call, output, y * output.side, output.side, work->u2, call->b2, F, F);
    }
    long n = output.side * output.side * F;
    from_lanes(call->features + group.first * n, output.values, n, group.count);
}

/* ---- The backward pass ---- */

typedef struct { vec top, bottom; } Column;

/* Carry filter f's gradient g back through the ELU and the pool, to the two columns of window
 * `at`. Returns the bias's share. */
INLINE vec unpool(Column d[2], vec g, Layer layer, long at, long f, int F) {
    const vec *value = layer.values + at * F + f;
    __builtin_prefetch(value + 4 * layer.side * F, 0, 2);
    g = through_elu(g, *value);
    ivec right = (layer.choices[at] & bit(2 * f)) != 0;
    ivec low = (layer.choices[at] & bit(2 * f + 1)) != 0;
    vec columns[2] = {where(right, ZERO, g), where(right, g, ZERO)};
    UNROLLED(j, 2) d[j] = (Column){where(low, ZERO, columns[j]), where(low, columns[j], ZERO)};
    return g;
}

/* The gradient of m[k]. */
INLINE vec d_band(Column d, long k) {
    return k == 0 ? d.top : k == 1 ? d.top + d.bottom : k == 2 ? d.top - d.bottom : d.bottom;
}

/* Row y of the second layer's gradient as bands, with two columns of zeros on each side. */
INLINE void output_gradient(const Call *call, Group group, long y, int F) {
    Workspace *work = call->work;
    long side = group.output.side, width = side * F;
    to_lanes(work->d_output, call->features + (group.first * side + y) * width,
             sizeof(float) * side * width, width, group.count);
    FOR(k, 4) FOR(i, 2 * F) work->d_bands[k][i] = work->d_bands[k][2 * (width + F) + i] = ZERO;
    FOR(x, side) UNROLLED(f, F) {
        Column d[2];
        vec g = work->d_output[x * F + f];
        work->sums2.bias[f] += unpool(d, g, group.output, y * side + x, f, F);
        UNROLLED(k, 4) UNROLLED(j, 2) work->d_bands[k][(2 + 2 * x + j) * F + f] = d_band(d[j], k);
    }
}

INLINE void add_second_weight_gradient(Workspace *work, long windows, int F) {
    FOR(k, 4) FOR_STEP(f, F, 4 * BLOCK) FOR_STEP(tap, 3 * F, 3) {
        vec sum[3][4 * BLOCK], (*stored)[MAX_FILTERS] = work->sums2.weight[k] + tap;
        UNROLLED(j, 3) UNROLLED(i, 4 * BLOCK) sum[j][i] = stored[j][f + i];
        FOR(column, 2 * windows) {
            vec t[3];
            UNROLLED(j, 3) t[j] = in_register(work->bands[k][column * F + tap + j]);
            UNROLLED(i, 4 * BLOCK) {
                vec g = in_register(work->d_bands[k][(2 + column) * F + f + i]);
                UNROLLED(j, 3) sum[j][i] += t[j] * g;
            }
        }
        UNROLLED(j, 3) UNROLLED(i, 4 * BLOCK) stored[j][f + i] = sum[j][i];
    }
}

/* Complete rows 2y and 2y + 1 of the first layer's gradient, and begin the next two.
 * Windows go in pairs, so two columns past the rows' end are computed too. Nothing reads them. */
INLINE void add_hidden_gradient(Workspace *work, long y, long windows, int F) {
    Row *old = work->d_hidden + 2 * y % 4, *new = work->d_hidden + (2 * y + 2) % 4;
    FOR_STEP(x, windows + 1, 2) FOR_STEP(c, F, BLOCK) {
        vec t[4][4][BLOCK] = {0};
        convolve(t[1], work->d_bands, work->u2, 1, x, c, F);
        convolve(t[2], work->d_bands, work->u2, 2, x, c, F);
        UNROLLED(j, 4) UNROLLED(i, BLOCK) {
            long at = (2 * x + j) * F + c + i;
            old[1][at] += t[1][j][i] - t[2][j][i], new[0][at] = t[1][j][i] + t[2][j][i];
        }
        convolve(t[0], work->d_bands, work->u2, 0, x, c, F);
        convolve(t[3], work->d_bands, work->u2, 3, x, c, F);
        UNROLLED(j, 4) UNROLLED(i, BLOCK) {
            long at = (2 * x + j) * F + c + i;
            old[0][at] += t[0][j][i], new[0][at] -= t[0][j][i];
            old[1][at] -= t[3][j][i], new[1][at] = t[3][j][i];
        }
    }
}

/* The images need no gradient, so here the gradient's bands never leave the registers. */
INLINE void add_first_weight_gradient(Workspace *work, const vec *gradient, Layer hidden, long at,
                                      long windows, int F) {
    enum { TAPS = 3 * RGB };
    FOR_STEP(f, F, BLOCK) {
        Column d[SPAN][BLOCK][2];
        UNROLLED(i, BLOCK) {
            vec bias = ZERO;
            FOR(x, windows)
                bias += unpool(d[x][i], gradient[x * F + f + i], hidden, at + x, f + i, F);
            work->sums1.bias[f + i] += bias;
        }
        UNROLLED(k, 4) {
            vec sum[TAPS][BLOCK], (*stored)[MAX_FILTERS] = work->sums1.weight[k];
            UNROLLED(tap, TAPS) UNROLLED(i, BLOCK) sum[tap][i] = stored[tap][f + i];
            FOR(x, windows) {
                vec g[BLOCK][2];
                UNROLLED(i, BLOCK) UNROLLED(j, 2) g[i][j] = in_register(d_band(d[x][i][j], k));
                UNROLLED(tap, TAPS + RGB) {
                    vec t = in_register(work->bands[k][2 * x * RGB + tap]);
                    UNROLLED(i, BLOCK) {
                        if (tap < TAPS) sum[tap][i] += t * g[i][0];
                        if (tap >= RGB) sum[tap - RGB][i] += t * g[i][1];
                    }
                }
            }
            UNROLLED(tap, TAPS) UNROLLED(i, BLOCK) stored[tap][f + i] = sum[tap][i];
        }
    }
}

/* Each row of the second layer is followed by the two rows of the first that it completes. */
INLINE void backward_group(const Call *call, Group group, int F) {
    Workspace *work = call->work;
    Layer hidden = group.hidden, output = group.output;
    FOR(row, 2) FOR(i, hidden.side * F) work->d_hidden[row][i] = ZERO;
    FOR(y, hidden.side) {
        if (y % 2 == 0 && y / 2 < output.side) {
            output_gradient(call, group, y / 2, F);
            add_hidden_gradient(work, y / 2, output.side, F);
            hidden_bands(work->bands, hidden, y / 2, F);
            add_second_weight_gradient(work, output.side, F);
        }
        load_pixels(call, group, y);
        FOR_STEP(x, hidden.side, SPAN) {
            long windows = MIN(SPAN, hidden.side - x);
            pixel_bands(call, y, x, windows);
            add_first_weight_gradient(work, work->d_hidden[y % 4] + x * F, hidden,
                                      y * hidden.side + x, windows, F);
        }
    }
}

static void clear(Sums *sums, int C, int F) {
    FOR(f, F) sums->bias[f] = ZERO;
    FOR(k, 4) FOR(tap, 3 * C) FOR(f, F) sums->weight[k][tap][f] = ZERO;
}

/* Add up the lanes, and carry the gradient back through filter_bands. */
static void write_gradients(float *d_weights, float *d_bias, Sums *sums, int C, int F, float gain) {
    FOR(f, F) d_bias[f] = total(sums->bias[f]);
    FOR(f, F) FOR(c, C) FOR(j, 3) {
        vec u[4];
        FOR(k, 4) u[k] = sums->weight[k][j * C + c][f];
        float *w = d_weights + (f * C + c) * 9 + j;
        w[0] = gain * total((u[1] + u[2]) / 2 + u[0]);
        w[3] = gain * total((u[1] - u[2]) / 2);
        w[6] = gain * total((u[1] + u[2]) / 2 + u[3]);
    }
}

/* ---- The entry points ---- */

size_t workspace_bytes(void) { return sizeof(Workspace); }

size_t tape_bytes(const Call *call) {
    size_t groups = call->training ? (call->batch + LANES - 1) / LANES : 1;
    return groups * group_length(call) * sizeof(vec);
}

void forward(const Call *call) {
    unsigned mode = flush_denormals();
    int F = call->filters;
    filter_bands(call->work->u1, call->w1, RGB, F, call->scale / 255, 0);
    filter_bands(call->work->u2, call->w2, F, F, 1, 0);
    FOR_STEP(first, call->batch, LANES) {
        Group group = group_at(call, first);
        F == 8 ? forward_group(call, group, 8) : forward_group(call, group, 16);
    }
    restore_denormals(mode);
}

void backward(const Call *call) {
    unsigned mode = flush_denormals();
    Workspace *work = call->work;
    int F = call->filters;
    filter_bands(work->u2, call->w2, F, F, 1, 1);
    clear(&work->sums1, RGB, F);
    clear(&work->sums2, F, F);
    FOR_STEP(first, call->batch, LANES) {
        Group group = group_at(call, first);
        F == 8 ? backward_group(call, group, 8) : backward_group(call, group, 16);
    }
    write_gradients(call->d_w1, call->d_b1, &work->sums1, RGB, F, call->scale / 255);
    write_gradients(call->d_w2, call->d_b2, &work->sums2, F, F, 1);
    restore_denormals(mode);
}
