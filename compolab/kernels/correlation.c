/* The pressure's rho for each run, with its gradient. correlation.py calls it.
 *
 * For centred cosines A and B, rho = A.B / (|A| |B|), and d rho / d A = (B / |B| - rho A / |A|) / |A|.
 */
#include <math.h>

#include "product.h"

typedef struct { long width; float *rows, *slopes, *units, *scales, *cosines; } Side;

static float dot(const float *a, const float *b, long n) {
    vec sum = ZERO;
    EACH_VECTOR(i, n, sum += load(a + i, left) * load(b + i, left));
    return total(sum);
}

/* out = p a + q b */
INLINE void mix(float *out, float p, const float *a, float q, const float *b, long n) {
    EACH_VECTOR(i, n, store(out + i, p * load(a + i, left) + q * load(b + i, left), left));
}

/* The cosines less their mean, with a diagonal of 0. Returns their norm. */
static float centre_cosines(Run *run, Side s, long batch) {
    long n = batch * batch, width = s.width;
    FOR(i, batch) {
        const float *row = s.rows + i * width;
        s.scales[i] = 1 / sqrtf(dot(row, row, width) + 1e-20f);
        mix(s.units + i * width, s.scales[i], row, 0, row, width);
    }
    product(run, s.cosines, NOTHING, matrix(s.units, width), transposed(s.units, width), batch, width, batch);
    float first = s.cosines[1]; /* taken off beforehand, so that nearly equal cosines sum exactly */
    vec sum = ZERO;
    EACH_VECTOR(i, n, store(s.cosines + i, load(s.cosines + i, left) - first, left));
    FOR(i, batch) s.cosines[i * batch + i] = 0;
    EACH_VECTOR(i, n, sum += load(s.cosines + i, left));
    float mean = total(sum) / (n - batch);
    EACH_VECTOR(i, n, store(s.cosines + i, load(s.cosines + i, left) - mean, left));
    FOR(i, batch) s.cosines[i * batch + i] = 0;
    return sqrtf(dot(s.cosines, s.cosines, n));
}

/* `work` has room for batch * (width_x + width_y + 3 batch + 2) floats. Slopes may be NULL. */
void correlation(long runs, long batch, long width_x, long width_y, const float *x, const float *y,
                 const float *least_norm, float *work, float *rho, uint8_t *defined, float *slopes_x,
                 float *slopes_y) {
    unsigned mode = flush_denormals();
    long n = batch * batch;
    EACH_RUN(run, runs) {
        Side sides[2] = {{width_x, own(&run, x, batch * width_x), own(&run, slopes_x, batch * width_x)},
                         {width_y, own(&run, y, batch * width_y), own(&run, slopes_y, batch * width_y)}};
        float norms[2], *unused = work + n;
        FOR(k, 2) {
            Side *s = sides + k;
            s->cosines = unused, s->units = unused + n, s->scales = s->units + batch * s->width;
            unused = s->scales + batch, norms[k] = centre_cosines(&run, *s, batch);
        }
        int is_defined = defined[run.index] = norms[0] > *least_norm && norms[1] > *least_norm;
        float both = is_defined ? 1 / (norms[0] * norms[1]) : 0;
        float r = rho[run.index] = both * dot(sides[0].cosines, sides[1].cosines, n);
        FOR(k, 2) {
            Side s = sides[k];
            if (!s.slopes) continue;
            float of_own = is_defined ? -r / (norms[k] * norms[k]) : 0;
            mix(work, 2 * both, sides[1 - k].cosines, 2 * of_own, s.cosines, n); /* a pair is there twice */
            product(&run, s.slopes, NOTHING, matrix(work, batch), matrix(s.units, s.width), batch, batch, s.width);
            FOR(i, batch) { /* back through the division by the row's length */
                float *slope = s.slopes + i * s.width, *unit = s.units + i * s.width;
                mix(slope, s.scales[i], slope, -s.scales[i] * dot(slope, unit, s.width), unit, s.width);
            }
        }
    }
    restore_denormals(mode);
}
