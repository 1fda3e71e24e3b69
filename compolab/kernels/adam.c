/* One step of Adam, as torch computes it. adam.py calls it. */
#include <math.h>

#include "vectors.h"

typedef struct { double lr, beta1, beta2, eps, weight_decay; } Settings;
typedef struct { int64_t size; float *values, *mean, *square, *step; } Weight;

static void step(Weight w, const float *gradient, const Settings *s) {
    *w.step += 1;
    float rate = s->lr / (1 - pow(s->beta1, *w.step)), unbias = 1 / sqrt(1 - pow(s->beta2, *w.step));
    float new1 = 1 - s->beta1, old2 = s->beta2, new2 = 1 - s->beta2, eps = s->eps, decay = s->weight_decay;
    EACH_VECTOR(i, w.size, {
        fetch_ahead(w.values + i), fetch_ahead(gradient + i), fetch_ahead(w.mean + i), fetch_ahead(w.square + i);
        vec weight = load(w.values + i, left), g = load(gradient + i, left) + decay * weight;
        vec m = load(w.mean + i, left), v = old2 * load(w.square + i, left) + new2 * g * g;
        store(w.mean + i, m += new1 * (g - m), left);
        store(w.square + i, v, left);
        store(w.values + i, weight - rate * m / (root(v) * unbias + eps), left);
    });
}

void adam(long count, const Settings *settings, const Weight *weights, const float **gradients) {
    unsigned mode = flush_denormals();
    FOR(i, count) step(weights[i], gradients[i], settings);
    restore_denormals(mode);
}
