/* Dense layers, an LSTM and a GRU's gates for a stack of runs, forward and backward.
 *
 * layers.py and recurrent.py call them. A gradient that nobody needs is NULL.
 */
#include "product.h"

/* library.py ignores a build with another number. Raise it when an entry point changes. */
int interface_version(void) { return 4; }

/* ---- Dense layers, one after another: y = x w + bias, and then perhaps the ELU ---- */

/* w is (n_in, n_out) or, if `flipped`, stored as (n_out, n_in) like torch's. */
typedef struct { long n_in, n_out, flipped, with_elu; } Dense;

void dense_forward(long runs, long batch, long depth, const Dense *layers, const float *all_x,
                   const float **all_w, const float **bias, float **all_y) {
    unsigned mode = flush_denormals();
    EACH_RUN(run, runs) {
        const float *x = own(&run, all_x, batch * layers->n_in);
        FOR(k, depth) {
            long n_in = layers[k].n_in, n_out = layers[k].n_out;
            float *y = own(&run, all_y[k], batch * n_out), *w = own(&run, all_w[k], n_in * n_out);
            Matrix weights = layers[k].flipped ? transposed(w, n_in) : matrix(w, n_out);
            product(&run, y, matrix(own(&run, bias[k], n_out), 0), matrix(x, n_in), weights, batch, n_in, n_out);
            if (layers[k].with_elu) EACH_VECTOR(i, batch * n_out, store(y + i, elu(load(y + i, left)), left));
            x = y;
        }
    }
    restore_denormals(mode);
}

/* `work` has room for twice the widest of one run's y. Without an ELU, the last y may be NULL. */
void dense_backward(long runs, long batch, long depth, const Dense *layers, const float *all_x,
                    const float **all_w, const float **all_y, const float *all_d_y, float *work,
                    float *all_d_x, float **all_d_w, float **d_bias) {
    unsigned mode = flush_denormals();
    long widest = 0, last = depth - 1;
    FOR(k, depth) widest = layers[k].n_out > widest ? layers[k].n_out : widest;
    EACH_RUN(run, runs) {
        const float *d_y = own(&run, all_d_y, batch * layers[last].n_out);
        const float *y = own(&run, all_y[last], batch * layers[last].n_out);
        for (long k = last; k >= 0; k--) {
            long n_in = layers[k].n_in, n_out = layers[k].n_out, flipped = layers[k].flipped;
            float *d_sum = work + k % 2 * batch * widest, *d_w = own(&run, all_d_w[k], n_in * n_out);
            float *d_x = k ? work + (k - 1) % 2 * batch * widest : own(&run, all_d_x, batch * n_in);
            const float *x = own(&run, k ? all_y[k - 1] : all_x, batch * n_in);
            const float *w = own(&run, d_x ? all_w[k] : NULL, n_in * n_out);
            if (layers[k].with_elu) {
                EACH_VECTOR(i, batch * n_out, store(d_sum + i, through_elu(load(d_y + i, left), load(y + i, left)), left));
                d_y = d_sum;
            }
            if (d_bias[k]) EACH_VECTOR(j, n_out, {
                vec sum = ZERO;
                FOR(i, batch) sum += load(d_y + i * n_out + j, left);
                store(d_bias[k] + run.index * n_out + j, sum, left);
            });
            Matrix d = matrix(d_y, n_out), back = flipped ? matrix(w, n_in) : transposed(w, n_out);
            if (d_x) product(&run, d_x, NOTHING, d, back, batch, n_out, n_in);
            if (d_w && flipped) product(&run, d_w, NOTHING, transposed(d_y, n_out), matrix(x, n_in), n_out, batch, n_in);
            else if (d_w) product(&run, d_w, NOTHING, transposed(x, n_in), d, n_in, batch, n_out);
            d_y = d_x, y = x;
        }
    }
    restore_denormals(mode);
}

/* The ELU by itself: y from x or, with d_y, d_x from y. */
void elu_alone(long n, const float *x, float *y, const float *d_y, float *d_x) {
    const float *in = d_y ? d_y : x;
    float *out = d_y ? d_x : y;
    EACH_VECTOR(i, n, {
        fetch_ahead(in + i), fetch_ahead(y + i), fetch_ahead(out + i);
        vec v = load(in + i, left);
        store(out + i, d_y ? through_elu(v, load(y + i, left)) : elu(v), left);
    });
}

/* ---- The LSTM ----
 *
 * w_x is (n_in, 4 size) and w_h (size, 4 size). The input is either rows x or `ids`, and the other
 * is NULL. A row of `gates` holds the input, forget and output gates and the candidate.
 * A first hidden state of zeros may be NULL. */

/* Both saturate well within the limits, and keep NaN. */
INLINE vec within(vec x, float limit) { return smaller(ZERO + limit, larger(ZERO - limit, x)); }
INLINE vec sigmoid(vec x) { return inverse(exp_minus_one(within(-x, 80)) + 2.0f); }
INLINE vec squash(vec x) {
    vec e = exp_minus_one(within(x + x, 80));
    return e * inverse(e + 2.0f);
}

/* One step. Returns 1, and does nothing, if an id is out of range. */
int lstm_forward(long runs, long batch, long n_in, long size, const float *w_x, const float *w_h,
                 const float *x, const int64_t *ids, const float *hidden, const float *cell,
                 float *gates, float *new_hidden, float *new_cell) {
    if (ids) FOR(i, runs * batch) if (ids[i] < 0 || ids[i] >= n_in) return 1;
    unsigned mode = flush_denormals();
    long n = 4 * size, state = batch * size;
    EACH_RUN(run, runs) {
        float *old = own(&run, cell, state), *new = own(&run, new_cell, state);
        float *output = own(&run, new_hidden, state), *sums = own(&run, gates, batch * n);
        const float *table = w_x + run.index * n_in * n;
        Matrix weights = matrix(own(&run, w_h, size * n), n), memory = matrix(own(&run, hidden, state), size);
        if (x) product(&run, sums, NOTHING, matrix(own(&run, x, batch * n_in), n_in), matrix(table, n), batch, n_in, n);
        else FOR(i, batch) memcpy(sums + i * n, table + ids[run.index * batch + i] * n, sizeof(float) * n);
        if (hidden) product(&run, sums, matrix(sums, n), memory, weights, batch, size, n);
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
                store(output + row + j, load(gate + 2 * size + j, left) * bounded, left);
            });
        }
    }
    restore_denormals(mode);
    return 0;
}

/* All steps, from the last to the first, so that the weights' gradients stay in the cache.
 *
 * x, ids, d_x and `gates` lead with the step, and then the run. `hiddens` and `cells` list the first
 * state and then each step's. `d_outputs` lists the gradients of the steps' hidden states, or NULLs.
 * d_hidden and d_cell get those of the first state. `work` has room for one run's gates. */
void lstm_backward(long runs, long batch, long n_in, long size, long steps, const float *all_w_x,
                   const float *all_w_h, const float *x, const int64_t *ids, const float **hiddens,
                   const float **cells, const float *all_gates, const float **d_outputs, float *work,
                   float *all_d_w_x, float *all_d_w_h, float *d_x, float *all_d_hidden, float *all_d_cell) {
    unsigned mode = flush_denormals();
    long n = 4 * size, state = batch * size;
    EACH_RUN(run, runs) {
        float *d_w_x = own(&run, all_d_w_x, n_in * n), *d_w_h = own(&run, all_d_w_h, size * n);
        float *d_hidden = own(&run, all_d_hidden, state), *d_cell = own(&run, all_d_cell, state);
        const float *w_x = all_w_x + run.index * n_in * n, *w_h = own(&run, all_w_h, size * n);
        memset(d_w_x, 0, sizeof(float) * n_in * n), memset(d_w_h, 0, sizeof(float) * size * n);
        memset(d_hidden, 0, sizeof(float) * state), memset(d_cell, 0, sizeof(float) * state);
        for (long t = steps - 1, at = run.index * state; t >= 0; t--) {
            long first = (t * runs + run.index) * batch; /* this step's first row */
            long next = t ? t - 1 : steps - 1, next_run = run.index + !t;
            if (next_run < runs) {
                const float *soon[] = {hiddens[next], cells[next], d_outputs[next]};
                FOR(i, 3) if (soon[i]) fetch_soon(&run, soon[i] + next_run * state, state);
                fetch_soon(&run, all_gates + (next * runs + next_run) * batch * n, batch * n);
            }
            FOR(i, batch) EACH_VECTOR(j, size, {
                const float *gate = all_gates + (first + i) * n + j;
                float *d_gate = work + i * n + j;
                long k = i * size + j;
                vec write = load(gate, left), keep = load(gate + size, left);
                vec show = load(gate + 2 * size, left), fresh = load(gate + 3 * size, left);
                vec shown = squash(load(cells[t + 1] + at + k, left));
                vec d_output = d_outputs[t] ? load(d_outputs[t] + at + k, left) : ZERO;
                vec d_shown = (load(d_hidden + k, left) + d_output) * show;
                vec d = load(d_cell + k, left) + d_shown * (1.0f - shown * shown);
                store(d_gate, d * write * fresh * (1.0f - write), left);
                store(d_gate + size, d * keep * load(cells[t] + at + k, left) * (1.0f - keep), left);
                store(d_gate + 2 * size, d_shown * shown * (1.0f - show), left);
                store(d_gate + 3 * size, d * write * (1.0f - fresh * fresh), left);
                store(d_cell + k, d * keep, left);
            });
            Matrix d = matrix(work, n);
            if (x) product(&run, d_w_x, matrix(d_w_x, n), transposed(x + first * n_in, n_in), d, n_in, batch, n);
            else FOR(i, batch) {
                float *row = d_w_x + ids[first + i] * n;
                EACH_VECTOR(j, n, store(row + j, load(row + j, left) + load(work + i * n + j, left), left));
            }
            if (d_x) product(&run, d_x + first * n_in, NOTHING, d, transposed(w_x, n), batch, n, n_in);
            if (!hiddens[t]) continue;
            product(&run, d_w_h, matrix(d_w_h, n), transposed(hiddens[t] + at, size), d, size, batch, n);
            product(&run, d_hidden, NOTHING, d, transposed(w_h, n), batch, n, size);
        }
    }
    restore_denormals(mode);
}

/* ---- The rest of a GRU's step, once the input's and the state's sums are known ----
 *
 * A row of sums has the reset gate, the update gate and the candidate, as in torch. With d_new it
 * computes the gradients and leaves `new` alone. Working the gates out again beats storing them. */

void gru_step(long rows, long size, const float *from_x, const float *from_h, const float *old,
              float *new, const float *d_new, float *d_from_x, float *d_from_h, float *d_old) {
    unsigned mode = flush_denormals();
    FOR(i, rows) EACH_VECTOR(j, size, {
        long at = i * size + j, r = 3 * i * size + j, z = r + size, c = z + size;
        vec reset = sigmoid(load(from_x + r, left) + load(from_h + r, left));
        vec keep = sigmoid(load(from_x + z, left) + load(from_h + z, left));
        vec recalled = reset * load(from_h + c, left), fresh = squash(load(from_x + c, left) + recalled);
        vec change = load(old + at, left) - fresh;
        if (!d_new) {
            store(new + at, fresh + keep * change, left);
            continue;
        }
        vec d = load(d_new + at, left), d_fresh = d * (1.0f - keep) * (1.0f - fresh * fresh);
        vec d_reset = d_fresh * recalled * (1.0f - reset), d_keep = d * change * keep * (1.0f - keep);
        store(d_from_x + r, d_reset, left), store(d_from_h + r, d_reset, left);
        store(d_from_x + z, d_keep, left), store(d_from_h + z, d_keep, left);
        store(d_from_x + c, d_fresh, left), store(d_from_h + c, d_fresh * reset, left);
        store(d_old + at, d * keep, left);
    });
    restore_denormals(mode);
}
