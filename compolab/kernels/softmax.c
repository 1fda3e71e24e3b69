/* Softmax and its relatives over short rows, where torch's vectors would be mostly empty.
 *
 * A vector holds one column of LANES rows. x and y are (rows, n), and softmax.py calls these.
 */
#include <math.h>

#include "vectors.h"

enum { MAX_COLUMNS = 64 };
typedef vec Columns[MAX_COLUMNS];

/* Whether a whole vector can be read or written at each of the next LANES rows' columns. */
INLINE int has_room(long rows, long n) { return rows * n >= LANES * (n + 1); }

static void read_columns(Columns columns, const float *x, long rows, long n) {
    if (has_room(rows, n)) to_lanes(columns, x, sizeof(float) * n, n, LANES);
    else FOR(j, n) FOR(i, LANES) columns[j][i] = i < rows ? x[i * n + j] : 0;
}

/* A row's last vector spills into the rows below, so it goes first and is then overwritten. */
static void write_columns(float *y, const Columns columns, long rows, long n) {
    if (!has_room(rows, n)) FOR(i, MIN(rows, LANES)) FOR(j, n) y[i * n + j] = columns[j][i];
    else for (long j = (n - 1) / LANES * LANES; j >= 0; j -= LANES) {
        vec v[LANES];
        UNROLLED(i, LANES) v[i] = columns[j + i];
        transpose(v);
        UNROLLED(i, LANES) store(y + i * n + j, v[i], LANES);
    }
}

INLINE vec largest(const Columns columns, long n) {
    vec best = columns[0];
    FOR(j, n) best = larger(columns[j], best);
    return best;
}

/* As in torch's argmax, NaN is the largest. */
INLINE ivec first_largest(const Columns columns, long n) {
    vec best = columns[0];
    ivec choice = {0};
    FOR(j, n) {
        ivec better = ~(columns[j] <= best) & (best == best);
        best = where(better, columns[j], best);
        choice = (choice & ~better) | ((int32_t)j & better);
    }
    return choice;
}

/* For x up to 0. It keeps NaN, and is exactly 0 from -88 down. */
INLINE vec exponential(vec x) {
    vec power, rest = exp_parts(larger(ZERO - 88.0f, x), &power);
    return power * rest + power;
}

void softmax_forward(long rows, long n, long logarithm, const float *x, float *y) {
    unsigned mode = flush_denormals();
    Columns c = {0};
    FOR_STEP(first, rows, LANES) {
        read_columns(c, x + first * n, rows - first, n);
        vec best = largest(c, n), sum = ZERO;
        if (logarithm) {
            FOR(j, n) sum += exponential(c[j] -= best);
            FOR(i, LANES) sum[i] = logf(sum[i]);
            FOR(j, n) c[j] -= sum;
        } else {
            FOR(j, n) sum += c[j] = exponential(c[j] - best);
            FOR(j, n) c[j] /= sum;
        }
        write_columns(y + first * n, c, rows - first, n);
    }
    restore_denormals(mode);
}

void softmax_backward(long rows, long n, long logarithm, const float *y, const float *d_y,
                      float *d_x) {
    unsigned mode = flush_denormals();
    Columns c, d = {0};
    FOR_STEP(first, rows, LANES) {
        read_columns(c, y + first * n, rows - first, n);
        read_columns(d, d_y + first * n, rows - first, n);
        vec sum = ZERO;
        FOR(j, n) sum += logarithm ? d[j] : d[j] * c[j];
        FOR(j, n) d[j] = logarithm ? d[j] - exponential(c[j]) * sum : c[j] * (d[j] - sum);
        write_columns(d_x + first * n, d, rows - first, n);
    }
    restore_denormals(mode);
}

/* The id of each row's first largest entry. */
void argmax(long rows, long n, const float *x, int64_t *ids) {
    Columns c = {0};
    FOR_STEP(first, rows, LANES) {
        read_columns(c, x + first * n, rows - first, n);
        ivec choice = first_largest(c, n);
        FOR(i, MIN(LANES, rows - first)) ids[first + i] = choice[i];
    }
}

/* The softmax, and the symbols: one-hots of the largest, or the softmax again where `hard` is 0.
 * An entry of `hard` stands for `span` rows. NULL is all ones. NaN stays NaN. */
void straight_through(long rows, long n, long span, const float *x, const uint8_t *hard, float *soft,
                      float *symbols) {
    unsigned mode = flush_denormals();
    Columns c = {0};
    FOR_STEP(first, rows, LANES) {
        read_columns(c, x + first * n, rows - first, n);
        vec best = largest(c, n), sum = ZERO;
        ivec choice = first_largest(c, n), is_hard = {0};
        FOR(j, n) sum += c[j] = exponential(c[j] - best);
        FOR(j, n) c[j] /= sum;
        write_columns(soft + first * n, c, rows - first, n);
        FOR(i, MIN(LANES, rows - first)) is_hard[i] = -(!hard || hard[(uint32_t)(first + i) / (uint32_t)span]);
        FOR(j, n) c[j] = where(is_hard & (sum == sum), where(choice == (int32_t)j, ZERO + 1.0f, ZERO), c[j]);
        write_columns(symbols + first * n, c, rows - first, n);
    }
    restore_denormals(mode);
}

/* An example has `group` rows. It gets the sum of their losses, and whether all and what share of
 * them are largest at their label. `slopes` is the loss's gradient by x.
 * Returns 1, and does nothing, if a label is out of range. */
int cross_entropy(long rows, long n, long group, const float *x, const int64_t *labels, float *nats,
                  float *slopes, float *all_right, double *share_right) {
    FOR(i, rows) if (labels[i] < 0 || labels[i] >= n) return 1;
    unsigned mode = flush_denormals();
    Columns c = {0};
    long seen = 0, right = 0;
    float loss = 0;
    FOR_STEP(first, rows, LANES) {
        read_columns(c, x + first * n, rows - first, n);
        vec best = largest(c, n), sum = ZERO;
        ivec choice = first_largest(c, n), wanted = {0};
        FOR(j, n) sum += c[j] = exponential(c[j] - best);
        FOR(i, MIN(LANES, rows - first)) {
            long row = first + i, label = wanted[i] = labels[row];
            loss += logf(sum[i]) - (x[row * n + label] - best[i]), right += choice[i] == label;
            if (++seen < group) continue;
            *nats++ = loss, *all_right++ = right == group, *share_right++ = (double)right / group;
            loss = seen = right = 0;
        }
        vec scale = 1.0f / sum;
        FOR(j, n) c[j] = c[j] * scale - where(wanted == (int32_t)j, ZERO + 1.0f, ZERO);
        write_columns(slopes + first * n, c, rows - first, n);
    }
    restore_denormals(mode);
    return 0;
}
