#include "product.h"

/* The registers hold a tile of ROWS x WIDTH sums. A panel of DEPTH x WIDTH factors stays in L1. */
enum { ROWS = 6, VECTORS = 2 * BLOCK, WIDTH = VECTORS * LANES, DEPTH = LANES == 16 ? 80 : 256 };
typedef vec Panel[DEPTH][VECTORS];

static const float ZEROS[WIDTH];

/* Copy the first depth x width entries of b, padded with zeros. */
INLINE void pack(Panel panel, Matrix b, long depth, long width) {
    if (b.across == 1 && width == WIDTH) {
        FOR(k, depth) UNROLLED(j, VECTORS) panel[k][j] = load(b.at + k * b.down + j * LANES, LANES);
    } else if (b.across == 1) {
        FOR_STEP(j, width, LANES) FOR(k, depth) panel[k][j / LANES] = load(b.at + k * b.down + j, width - j);
    } else FOR_STEP(j, width, LANES) FOR_STEP(k, depth, LANES) {
        vec v[LANES];
        UNROLLED(i, LANES) v[i] = j + i < width ? load(from(b, k, j + i).at, depth - k) : ZERO;
        transpose(v);
        UNROLLED(i, LANES) panel[k + i][j / LANES] = v[i];
    }
}

/* Up to n cache lines that are needed soon. Returns the first, and sets n to their number. */
INLINE const float *upcoming(Run *run, long *n) {
    if (!run->n_upcoming) return *n = 0, ZEROS;
    long last = run->n_upcoming - 1;
    const float *first = run->at[last];
    *n = MIN(*n, (run->end[last] - first + LINE - 1) / LINE);
    if ((run->at[last] += *n * LINE) >= run->end[last]) run->n_upcoming--;
    return first;
}

INLINE void tile(Run *run, float *out, long n, Matrix start, Matrix a, Panel panel, long depth,
                 long width, int rows, int vectors) {
    vec sums[ROWS][VECTORS];
#define LEFT(j) (j < vectors - 1 ? LANES : width - j * LANES)
    UNROLLED(i, rows) UNROLLED(j, vectors) sums[i][j] = load(start.at + i * start.down + j * LANES, LEFT(j));
    long lines = depth;
    const float *ahead = upcoming(run, &lines);
    FOR(k, depth) {
        vec b[VECTORS];
        if (k < lines) __builtin_prefetch(ahead + k * LINE, 0, 2);
        UNROLLED(j, vectors) b[j] = in_register(panel[k][j]);
        UNROLLED(i, rows) UNROLLED(j, vectors) sums[i][j] += *from(a, i, k).at * b[j];
    }
    UNROLLED(i, rows) UNROLLED(j, vectors) store(out + i * n + j * LANES, sums[i][j], LEFT(j));
}

INLINE void tiles(Run *run, float *out, long m, long n, Matrix start, Matrix a, Panel panel,
                  long depth, long width, int vectors) {
    long i = 0;
#define TILES_OF(rows) \
    for (; i + rows <= m; i += rows) \
        tile(run, out + i * n, n, from(start, i, 0), from(a, i, 0), panel, depth, width, rows, vectors)
    TILES_OF(ROWS);
    TILES_OF(4);
    TILES_OF(1);
}

void product(Run *run, float *out, Matrix start, Matrix a, Matrix b, long m, long depth, long n) {
    Panel panel;
    long passes = (depth + DEPTH - 1) / DEPTH, step = (depth + passes - 1) / passes;
    FOR_STEP(j, n, WIDTH) FOR_STEP(k, depth, step) {
        long deep = MIN(step, depth - k), width = MIN(WIDTH, n - j);
        Matrix sums = k ? matrix(out + j, n) : start.at ? from(start, 0, j) : matrix(ZEROS, 0);
        pack(panel, from(b, k, j), deep, width);
#define WITH(width, vectors) tiles(run, out + j, m, n, sums, from(a, 0, k), panel, deep, width, vectors)
        if (width == WIDTH) WITH(WIDTH, VECTORS);
        else if (width <= LANES) WITH(width, 1);
        else if (width <= 2 * LANES) WITH(width, 2);
        else if (width <= 3 * LANES) WITH(width, MIN(3, VECTORS));
        else WITH(width, VECTORS);
    }
}
