/* The matrix product of one run of a stack.
 *
 * Every array is contiguous and leads with the run axis. A run is finished before the next begins,
 * so what lies between its matrix products stays in the cache.
 */
#include "vectors.h"

/* A stack outgrows the cache, so the next run's arrays are fetched while this one computes. */
enum { LINE = 16, MAX_ARRAYS = 16 };
typedef struct { long index, is_last, n_upcoming; const float *at[MAX_ARRAYS], *end[MAX_ARRAYS]; } Run;

#define EACH_RUN(run, runs) \
    for (Run run = {0, runs == 1}; run.index < runs; run = (Run){run.index + 1, run.index + 2 == runs})

INLINE void fetch_soon(Run *run, const float *from, long size) {
    if (from && run->n_upcoming < MAX_ARRAYS)
        run->at[run->n_upcoming] = from, run->end[run->n_upcoming++] = from + size;
}

/* This run's part of an array with `size` floats a run. Ask once for each array. */
INLINE float *own(Run *run, const float *array, long size) {
    if (!array) return NULL;
    const float *part = array + run->index * size;
    if (!run->is_last) fetch_soon(run, part + size, size);
    return (float *)part;
}

typedef struct { const float *at; long down, across; } Matrix; /* one of the two steps is 1 */

INLINE Matrix matrix(const float *at, long width) { return (Matrix){at, width, 1}; }
INLINE Matrix transposed(const float *at, long width) { return (Matrix){at, 1, width}; }
INLINE Matrix from(Matrix m, long i, long j) {
    return (Matrix){m.at + i * m.down + j * m.across, m.down, m.across};
}

static const Matrix NOTHING = {NULL, 0, 0};

/* out (m, n) = start + a (m, depth) b (depth, n). `start` may be `out` itself, or NOTHING. */
__attribute__((visibility("hidden"))) /* each build in a process calls its own */
void product(Run *run, float *out, Matrix start, Matrix a, Matrix b, long m, long depth, long n);
