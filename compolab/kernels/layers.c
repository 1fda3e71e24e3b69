/* A dense layer and an LSTM step for a stack of runs, forward and backward. layers.py calls them.
 *
 * Every array is contiguous and leads with the run axis. A run is finished before the next begins,
 * so what lies between its matrix products stays in the cache. A gradient that nobody needs is NULL.
 */
#include "vectors.h"

/* library.py ignores a build with another number. Raise it when an entry point changes. */
int interface_version(void) { return 3; }

/* ---- A run's arrays ---- */

/* A stack outgrows the cache, so the next run's arrays are fetched while this one computes. */
enum { LINE = 16, LINES_PER_TILE = 40, MAX_ARRAYS = 12 };
typedef struct { long index, is_last, n_upcoming; const float *at[MAX_ARRAYS], *end[MAX_ARRAYS]; } Run;

/* This run's part of an array with `size` floats a run. Ask once for each array. */
static float *own(Run *run, const float *array, long size) {
    if (!array) return NULL;
    const float *part = array + run->index * size;
    if (!run->is_last) run->at[run->n_upcoming] = part + size, run->end[run->n_upcoming++] = part + 2 * size;
    return (float *)part;
}

INLINE void fetch_upcoming(Run *run) {
    if (!run->n_upcoming) return;
    long last = run->n_upcoming - 1, n = MIN(LINE * LINES_PER_TILE, run->end[last] - run->at[last]);
    FOR_STEP(i, n, LINE) __builtin_prefetch(run->at[last] + i, 0, 2);
    if ((run->at[last] += n) == run->end[last]) run->n_upcoming--;
}

#define EACH_RUN(run, runs) \
    for (Run run = {0, runs == 1}; run.index < runs; run = (Run){run.index + 1, run.index + 2 == runs})

/* ---- The matrix product ---- */

/* The registers hold a tile of ROWS x WIDTH sums. A panel of DEPTH x WIDTH factors stays in L1. */
enum { ROWS = 6, VECTORS = 2, WIDTH = VECTORS * LANES, DEPTH = 256 };

/* Entry (i, j) is at[i * down + j * across]. One of the two steps is 1. */
typedef struct { const float *at; long down, across; } Matrix;
typedef vec Panel[DEPTH][VECTORS];

static const float ZEROS[WIDTH];
static const Matrix NOTHING = {ZEROS, 0, 0};

INLINE Matrix matrix(const float *at, long width) { return (Matrix){at, width, 1}; }
INLINE Matrix transposed(const float *at, long width) { return (Matrix){at, 1, width}; }
INLINE Matrix from(Matrix m, long i, long j) {
    return (Matrix){m.at + i * m.down + j * m.across, m.down, m.across};
}

/* Copy the first depth x width entries of b, padded with zeros. */
INLINE void pack(Panel panel, Matrix b, long depth, long width) {
    if (b.across == 1) {
        FOR(k, depth) UNROLLED(j, VECTORS)
            panel[k][j] = load(b.at + k * b.down + j * LANES, width - j * LANES);
        return;
    }
    FOR_STEP(j, width, LANES) FOR_STEP(k, depth, LANES) {
        vec v[LANES];
        UNROLLED(i, LANES) v[i] = j + i < width ? load(from(b, k, j + i).at, depth - k) : ZERO;
        transpose(v);
        UNROLLED(i, LANES) panel[k + i][j / LANES] = v[i];
    }
}

INLINE void tile(float *out, long n, Matrix start, Matrix a, Panel panel, long depth, long width,
                 int rows, int vectors) {
    vec sums[ROWS][VECTORS];
    UNROLLED(i, rows) UNROLLED(j, vectors)
        sums[i][j] = load(start.at + i * start.down + j * LANES, width - j * LANES);
    _Pragma("GCC unroll 2") FOR(k, depth) {
        vec b[VECTORS];
        UNROLLED(j, vectors) b[j] = in_register(panel[k][j]);
        UNROLLED(i, rows) UNROLLED(j, vectors) sums[i][j] += *from(a, i, k).at * b[j];
    }
    UNROLLED(i, rows) UNROLLED(j, vectors) store(out + i * n + j * LANES, sums[i][j], width - j * LANES);
}

INLINE void tiles(Run *run, float *out, long m, long n, Matrix start, Matrix a, Panel panel,
                  long depth, long width, int vectors) {
    long i = 0;
#define TILES_OF(rows) \
    for (; i + rows <= m; i += rows, fetch_upcoming(run)) \
        tile(out + i * n, n, from(start, i, 0), from(a, i, 0), panel, depth, width, rows, vectors)
    TILES_OF(ROWS);
    TILES_OF(4);
    TILES_OF(1);
}

/* out (m, n) = start + a (m, depth) b (depth, n). `start` may be `out` itself, or NOTHING. */
static void product(Run *run, float *out, Matrix start, Matrix a, Matrix b, long m, long depth, long n) {
    Panel panel;
    FOR_STEP(k, depth, DEPTH) FOR_STEP(j, n, WIDTH) {
        long deep = MIN(DEPTH, depth - k), width = MIN(WIDTH, n - j);
        Matrix sums = from(k ? matrix(out, n) : start, 0, j), left = from(a, 0, k);
        pack(panel, from(b, k, j), deep, width);
        if (width == WIDTH) tiles(run, out + j, m, n, sums, left, panel, deep, WIDTH, VECTORS);
        else if (width > LANES) tiles(run, out + j, m, n, sums, left, panel, deep, width, VECTORS);
        else tiles(run, out + j, m, n, sums, left, panel, deep, width, 1);
    }
}

/* Carry the gradient d_y (batch, n_out) of x w back to x (batch, n_in) and to w. */
static void product_backward(Run *run, float *d_x, float *d_w, const float *d_y, const float *x,
                             const float *w, long batch, long n_in, long n_out) {
    Matrix d = matrix(d_y, n_out);
    if (d_x) product(run, d_x, NOTHING, d, transposed(w, n_out), batch, n_out, n_in);
    if (d_w) product(run, d_w, NOTHING, transposed(x, n_in), d, n_in, batch, n_out);
}

/* ---- y = x w + bias, and then perhaps the ELU ---- */

void dense_forward(long runs, long batch, long n_in, long n_out, long with_elu, const float *x,
                   const float *w, const float *bias, float *all_y) {
    unsigned mode = flush_denormals();
    EACH_RUN(run, runs) {
        float *y = own(&run, all_y, batch * n_out);
        Matrix inputs = matrix(own(&run, x, batch * n_in), n_in);
        Matrix weights = matrix(own(&run, w, n_in * n_out), n_out);
        product(&run, y, matrix(own(&run, bias, n_out), 0), inputs, weights, batch, n_in, n_out);
        if (with_elu) EACH_VECTOR(i, batch * n_out, store(y + i, elu(load(y + i, left)), left));
    }
    restore_denormals(mode);
}

/* Without the ELU, y is NULL. With it, `work` has room for one run's y. */
void dense_backward(long runs, long batch, long n_in, long n_out, const float *x, const float *w,
                    const float *all_y, const float *all_d_y, float *work, float *d_x, float *d_w,
                    float *d_bias) {
    unsigned mode = flush_denormals();
    EACH_RUN(run, runs) {
        const float *d_y = own(&run, all_d_y, batch * n_out), *y = own(&run, all_y, batch * n_out);
        if (y) {
            EACH_VECTOR(i, batch * n_out, {
                vec g = load(d_y + i, left);
                store(work + i, g + g * smaller(ZERO, load(y + i, left)), left);
            });
            d_y = work;
        }
        if (d_bias) EACH_VECTOR(j, n_out, {
            vec sum = ZERO;
            FOR(i, batch) sum += load(d_y + i * n_out + j, left);
            store(d_bias + run.index * n_out + j, sum, left);
        });
        product_backward(&run, own(&run, d_x, batch * n_in), own(&run, d_w, n_in * n_out), d_y,
                         own(&run, x, batch * n_in), own(&run, w, n_in * n_out), batch, n_in, n_out);
    }
    restore_denormals(mode);
}

/* ---- The LSTM step ----
 *
 * w is (n_in + size, 4 size), for the input above the hidden state. A row of `gates` holds the
 * input, forget and output gates and the candidate. `squashed` is the tanh of the new cell.
 * A hidden state of zeros may be NULL, and its rows of d_w are then left as they are. */

/* Both saturate well within the limits, and keep NaN. */
INLINE vec within(vec x, float limit) { return smaller(ZERO + limit, larger(ZERO - limit, x)); }
INLINE vec sigmoid(vec x) { return 1.0f / (exp_minus_one(within(-x, 80)) + 2.0f); }
INLINE vec squash(vec x) {
    vec e = exp_minus_one(within(x + x, 80));
    return e / (e + 2.0f);
}

void lstm_forward(long runs, long batch, long n_in, long size, const float *w, const float *x,
                  const float *hidden, const float *cell, float *gates, float *squashed,
                  float *new_hidden, float *new_cell) {
    unsigned mode = flush_denormals();
    long n = 4 * size, state = batch * size;
    EACH_RUN(run, runs) {
        float *sums = own(&run, gates, batch * n), *old = own(&run, cell, state);
        float *new = own(&run, new_cell, state), *shown = own(&run, squashed, state);
        float *output = own(&run, new_hidden, state);
        Matrix weights = matrix(own(&run, w, (n_in + size) * n), n);
        Matrix inputs = matrix(own(&run, x, batch * n_in), n_in);
        Matrix memory = matrix(own(&run, hidden, state), size);
        product(&run, sums, NOTHING, inputs, weights, batch, n_in, n);
        if (hidden) product(&run, sums, matrix(sums, n), memory, from(weights, n_in, 0), batch, size, n);
        FOR(i, batch) {
            float *gate = sums + i * n, *candidate = gate + 3 * size;
            long row = i * size;
            EACH_VECTOR(j, 3 * size, store(gate + j, sigmoid(load(gate + j, left)), left));
            EACH_VECTOR(j, size, {
                vec fresh = squash(load(candidate + j, left));
                vec kept = load(gate + size + j, left) * load(old + row + j, left);
                store(candidate + j, fresh, left);
                store(new + row + j, kept + load(gate + j, left) * fresh, left);
            });
            EACH_VECTOR(j, size, {
                vec bounded = squash(load(new + row + j, left));
                store(shown + row + j, bounded, left);
                store(output + row + j, load(gate + 2 * size + j, left) * bounded, left);
            });
        }
    }
    restore_denormals(mode);
}

/* `work` has room for one run's gates. */
void lstm_backward(long runs, long batch, long n_in, long size, const float *w, const float *x,
                   const float *hidden, const float *cell, const float *all_gates,
                   const float *all_squashed, const float *d_new_hidden, const float *d_new_cell,
                   float *work, float *d_w, float *d_x, float *d_hidden, float *d_cell) {
    unsigned mode = flush_denormals();
    long n = 4 * size, state = batch * size;
    EACH_RUN(run, runs) {
        const float *gates = own(&run, all_gates, batch * n), *old = own(&run, cell, state);
        const float *squashed = own(&run, all_squashed, state), *weights = own(&run, w, (n_in + size) * n);
        const float *d_output = own(&run, d_new_hidden, state), *d_new = own(&run, d_new_cell, state);
        float *d_old = own(&run, d_cell, state), *d_weights = own(&run, d_w, (n_in + size) * n);
        FOR(i, batch) EACH_VECTOR(j, size, {
            const float *gate = gates + i * n + j;
            float *d_gate = work + i * n + j;
            long at = i * size + j;
            vec write = load(gate, left), keep = load(gate + size, left);
            vec show = load(gate + 2 * size, left), fresh = load(gate + 3 * size, left);
            vec shown = load(squashed + at, left), d_shown = load(d_output + at, left) * show;
            vec d = load(d_new + at, left) + d_shown * (1.0f - shown * shown);
            store(d_gate, d * write * fresh * (1.0f - write), left);
            store(d_gate + size, d * keep * load(old + at, left) * (1.0f - keep), left);
            store(d_gate + 2 * size, d_shown * shown * (1.0f - show), left);
            store(d_gate + 3 * size, d * write * (1.0f - fresh * fresh), left);
            store(d_old + at, d * keep, left);
        });
        product_backward(&run, own(&run, d_x, batch * n_in), d_weights, work,
                         own(&run, x, batch * n_in), weights, batch, n_in, n);
        if (!hidden) continue;
        product_backward(&run, own(&run, d_hidden, state), d_weights ? d_weights + n_in * n : NULL,
                         work, own(&run, hidden, state), weights + n_in * n, batch, size, n);
    }
    restore_denormals(mode);
}
