#ifndef LATTICE_STATISTICS_H
#define LATTICE_STATISTICS_H

typedef struct {
    double mean;
    double error;                /* of the mean; infinite for a single sample */
    double autocorrelation_time; /* integrated, in samples: 0.5 for independent ones */
} estimate_t;

/* For at least one sample of a Markov chain, in order. */
estimate_t estimate_mean(const double *samples, int count);

#endif
