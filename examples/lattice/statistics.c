#include "statistics.h"

#include <math.h>

enum { WINDOW_IN_TIMES = 6 };

static double autocovariance(const double *samples, int count, double mean, int lag)
{
    double sum = 0;
    for (int i = 0; i + lag < count; i++)
        sum += (samples[i] - mean) * (samples[i + lag] - mean);
    return sum / (count - lag);
}

estimate_t estimate_mean(const double *samples, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += samples[i];
    double mean = sum / count, variance = autocovariance(samples, count, mean, 0), time = 0.5;

    /* The sum over lags stops at Madras and Sokal's window, since far lags add only noise. It also stops at the first
     * lag whose covariance isn't positive. The rest is noise too, and could make a short chain report too small an
     * error. */
    for (int lag = 1; lag < count / 2 && lag <= WINDOW_IN_TIMES * time; lag++) {
        double covariance = autocovariance(samples, count, mean, lag);
        if (covariance <= 0)
            break;
        time += covariance / variance;
    }
    return (estimate_t){mean, count > 1 ? sqrt(2 * time * variance / (count - 1)) : INFINITY, time};
}
