// Random elements from Philox4x32-10. A counter gives four words, which are four floats or two doubles.

// As `Distribution` in etalon-ops numbers them.
enum { UNIFORM, NORMAL, BERNOULLI };

#define EACH (16 / (int)sizeof(Real))

KERNEL philox(GLOBAL Real *z, Index start, Index count, Index seed, Index distribution, Real p, Real q) {
    FOR_EACH(counter, (count + EACH - 1) / EACH) {
        unsigned words[4] = {(unsigned)counter, (unsigned)(counter >> 32), 0, 0};
        unsigned low_key = (unsigned)seed, high_key = (unsigned)(seed >> 32);
        UNROLL for (int round = 0; round < 10; round++) {
            unsigned long first = (unsigned long)words[0] * FIRST_MULTIPLIER;
            unsigned long second = (unsigned long)words[2] * SECOND_MULTIPLIER;
            words[0] = (unsigned)(second >> 32) ^ words[1] ^ low_key;
            words[2] = (unsigned)(first >> 32) ^ words[3] ^ high_key;
            words[1] = (unsigned)second, words[3] = (unsigned)first;
            low_key += LOW_KEY_STEP, high_key += HIGH_KEY_STEP;
        }
        Real u[EACH];
        UNROLL for (int i = 0; i < EACH; i++) {
            unsigned long both = (unsigned long)words[2 * i % 4] << 32 | words[(2 * i + 1) % 4];
            u[i] = EACH == 4 ? (Real)(words[i] >> 8) * 0x1p-24f : (Real)(both >> 11) * 0x1p-53f;
        }
        UNROLL for (int i = 0; i < EACH; i += 2) {
            if (distribution == NORMAL) {
                Real radius = sqrt(-2 * log(1 - u[i])), angle = 2 * PI * u[i + 1];
                u[i] = radius * cos(angle), u[i + 1] = radius * sin(angle);
            }
        }
        UNROLL for (int i = 0; i < EACH; i++) {
            Real value = distribution == BERNOULLI ? (Real)(u[i] < p) : p + q * u[i];
            if (counter * EACH + i < count) z[start + counter * EACH + i] = value;
        }
    }
}
