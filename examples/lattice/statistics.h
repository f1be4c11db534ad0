#ifndef LATTICE_STATISTICS_H
#define LATTICE_STATISTICS_H

typedef struct {
    double mean;
    double error;                /* the standard error of the mean; infinite for a single sample */
    double autocorrelation_time; /* integrated, in samples: 0.5 for independent ones */
} estimate_t;

/* Estimates the mean of a Markov chain, with an error that allows for autocorrelation. It needs at least one sample,
 * and the samples must be in order. */
estimate_t estimate_mean(const double *samples, int count);

#endif
