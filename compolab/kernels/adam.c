/* One step of Adam for one tensor, as torch computes it. adam.py calls it. */
#include <math.h>

#include "vectors.h"

typedef struct { double lr, beta1, beta2, eps, weight_decay; } Settings;

void adam(long n, const Settings *s, float *w, const float *d_w, float *mean, float *square, float *step) {
    unsigned mode = flush_denormals();
    *step += 1;
    float rate = s->lr / (1 - pow(s->beta1, *step)), unbias = 1 / sqrt(1 - pow(s->beta2, *step));
    float new1 = 1 - s->beta1, old2 = s->beta2, new2 = 1 - s->beta2, eps = s->eps, decay = s->weight_decay;
    EACH_VECTOR(i, n, {
        vec weight = load(w + i, left), g = load(d_w + i, left) + decay * weight;
        vec m = load(mean + i, left), v = old2 * load(square + i, left) + new2 * g * g;
        store(mean + i, m += new1 * (g - m), left);
        store(square + i, v, left);
        store(w + i, weight - rate * m / (root(v) * unbias + eps), left);
    });
    restore_denormals(mode);
}
